# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# The browser that opens the report's page, and the type checker and linter of the page's script.
debian chromium chromium fonts-liberation
PLATEAU_TEST_CHROMIUM=$(command -v chromium)
export PLATEAU_TEST_CHROMIUM

once page npm install --silent --ignore-scripts --prefix "$tools/page" \
  typescript@7.1.2 eslint@10.17.0 @eslint/js@10.0.1 globals@17.16.0 echarts@6.1.0

lint_page() (
  cd internal/report/page || exit
  # The embedded copy of ECharts is the release's own, as are the types that the script is checked against.
  cmp third_party/echarts/echarts.common.min.js "$tools/page/node_modules/echarts/dist/echarts.common.min.js"
  # Both tools look for packages beside the sources, so they check a copy.
  copy=$(mktemp -d "$tools/page/copy.XXXXXX")
  trap 'rm -rf "$copy"' EXIT
  cp -r web/. "$copy"
  cd "$copy" || exit
  ../node_modules/.bin/tsc
  ../node_modules/.bin/eslint --max-warnings 0
)
linters+=(lint_page)
