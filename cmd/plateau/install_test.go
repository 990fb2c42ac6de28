package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"plateau/internal/testenv"
)

// shell runs a script in a folder outside the checkout. $1 is the checkout.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	checkout, _ := filepath.Abs("../..")
	command := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script, "bash", checkout)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

const firstRun = "plateau init > s.yaml && plateau run s.yaml"

func TestTheArchivesHoldAWorkingPlateau(t *testing.T) {
	qemu, dir := testenv.Need(t, "PLATEAU_TEST_QEMU"), t.TempDir()
	shell(t, dir, `"$1/scripts/release" dist && cd dist && sha256sum --check SHA256SUMS`)
	platforms := []string{"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"}
	for _, platform := range platforms {
		shell(t, dir, "mkdir "+platform+" && tar -xzf dist/plateau-*-"+platform+".tar.gz --strip-components=1 -C "+platform)
		for _, file := range []string{"plateau", "plateau-rank", "README.md", "licences/go/LICENSE", "licences/echarts/NOTICE", "licences/github.com/spf13/cobra/LICENSE.txt"} {
			if _, err := os.Stat(filepath.Join(dir, platform, file)); err != nil {
				t.Error(err)
			}
		}
	}
	for _, path := range []string{"linux-amd64/plateau", "linux-arm64/plateau"} {
		program, err := elf.Open(filepath.Join(dir, path))
		if err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", path)
		}
		program.Close()
	}
	own := `PATH=$PWD/linux-` + runtime.GOARCH + `:/usr/bin:/bin; `
	if output := shell(t, dir, own+firstRun); strings.Count(output, " valid") < 5 {
		t.Error(output)
	}
	version := strings.Fields(shell(t, dir, qemu+" linux-amd64/plateau-linux-arm64 --version"))[2]
	if _, err := os.Stat(filepath.Join(dir, "dist", "plateau-"+strings.Trim(version, "()")+"-linux-arm64.tar.gz")); err != nil {
		t.Errorf("the archives are not named after the version: %v", err)
	}
}

func TestACloneInstalls(t *testing.T) {
	testenv.Need(t, "PLATEAU_TEST_QEMU") // as for the archives, only in a full run
	output := shell(t, t.TempDir(), `git clone --quiet "file://$1" clone && (cd clone && GOBIN=$OLDPWD/bin GOFLAGS=-buildvcs=auto go install ./cmd/...) && rm -rf clone
PATH=$PWD/bin:/usr/bin:/bin; plateau --version; `+firstRun)
	if !strings.Contains(output, "plateau version v") || strings.Count(output, " valid") < 5 {
		t.Error(output)
	}
}
