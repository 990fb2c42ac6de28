package slurm

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"plateau/internal/store"
	"plateau/internal/version"
)

// machines has uname's name, which is Slurm's too, for each of Go's architectures.
var machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le", "riscv64": "riscv64"}

var nodeArchitecture = regexp.MustCompile(`(?m)^NodeName=\S+ Arch=(\S+)`)

// architecturesOf asks for those of a list of nodes, or of all. Slurm knows only those of nodes that have been up.
func architecturesOf(ctx context.Context, nodes string) (found []string, err error) {
	listing, err := ask(ctx, slices.DeleteFunc([]string{"scontrol", "--oneliner", "show", "node", nodes}, func(word string) bool { return word == "" })...)
	for _, match := range nodeArchitecture.FindAllStringSubmatch(listing, -1) {
		found = append(found, match[1])
	}
	if slices.Sort(found); len(found) == 0 {
		found = []string{machines[runtime.GOARCH]}
	}
	return slices.Compact(found), err
}

// builds are copies of this plateau: their paths, by architecture.
type builds map[string]string

// findPrograms looks for a build for each architecture, beside this program or in a folder of the site's.
// A run that is resumed keeps those that it has; a new one is nil.
func findPrograms(architectures []string, folder string, run *store.Run) (builds, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	programs := builds{}
	for _, machine := range architectures {
		if run != nil {
			if _, err := os.Stat(programIn(run, machine)); err == nil {
				programs[machine] = programIn(run, machine)
				continue
			}
		}
		if programs[machine] = self; machine != machines[runtime.GOARCH] {
			if programs[machine], err = foreignBuild(machine, cmp.Or(folder, filepath.Dir(self))); err != nil {
				return nil, err
			}
		}
	}
	return programs, nil
}

func foreignBuild(machine, folder string) (string, error) {
	goarch := machine
	for name := range machines {
		if machines[name] == machine {
			goarch = name
		}
	}
	path := filepath.Join(folder, "plateau-linux-"+goarch)
	info, err := buildinfo.ReadFile(path)
	if err == nil {
		settings := map[string]string{}
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
		if built := fmt.Sprint(info.Main.Version, " for ", settings["GOOS"], "/", settings["GOARCH"]); built != version.String()+" for linux/"+goarch {
			err = fmt.Errorf("%s is version %s", path, built)
		}
	}
	if err != nil {
		return "", unfit("the nodes are %s, and need their own build of plateau %s: %w\nmake one in plateau's checkout, and put it there or in the site's binaries folder:\n  CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s ./cmd/plateau",
			machine, version.String(), err, goarch, path)
	}
	return path, nil
}

// programIn is the run's own copy for an architecture. It needs one because `go run` deletes its program,
// and an upgrade may replace one while a job waits.
func programIn(run *store.Run, machine string) string {
	return filepath.Join(run.Dir, "bin", "plateau-"+machine)
}

// stage copies the programs into a run.
func (p builds) stage(run *store.Run) error {
	var errs []error
	for machine, source := range p {
		if path := programIn(run, machine); path != source {
			errs = append(errs, store.Copy(source, path, 0o777))
		}
	}
	return errors.Join(errs...)
}
