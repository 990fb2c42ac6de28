# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# The real pytest-split, which a suite's shards must agree with.
install_pytest_split() {
  python3 -m venv --clear "$tools/pytest"
  "$tools/pytest/bin/pip" install --quiet --disable-pip-version-check "$@"
}
once pytest install_pytest_split pytest-split==0.11.0
export PLATEAU_TEST_PYTEST=$tools/pytest/bin/pytest
