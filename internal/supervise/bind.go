package supervise

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	osexec "os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/plan"
)

const loopback = "127.0.0.1"

// claimPort finds a free port, or checks that a fixed one is: whatever already listens there would be
// measured in the server's place.
func claimPort(port int) (int, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
	if err != nil {
		return 0, fmt.Errorf("port %d is not free: %w", port, err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// bind fills in a process's placeholders for this machine, and returns the server's address with it.
func bind(p *plan.Process, model, dir string) (exec.Command, *url.URL, error) {
	port, err := claimPort(p.Port)
	if err != nil {
		return exec.Command{}, nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return exec.Command{}, nil, err
	}
	fill := strings.NewReplacer(engine.Host, loopback, engine.Port, strconv.Itoa(port), engine.Model, model, engine.Dir, dir, engine.Plateau, self)
	c := exec.Command{Dir: p.Dir}
	for _, arg := range p.Argv {
		c.Argv = append(c.Argv, fill.Replace(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		c.Env = append(c.Env, name+"="+fill.Replace(p.Env[name]))
	}
	return c, &url.URL{Scheme: "http", Host: net.JoinHostPort(loopback, strconv.Itoa(port))}, nil
}

// checkStartable finds out, without starting it, whether a process could be.
func checkStartable(p *plan.Process, model string) error {
	c, _, err := bind(p, model, "")
	if err != nil {
		return err
	}
	program := c.Argv[0]
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(c.Dir, program)
	}
	if _, err := osexec.LookPath(program); err != nil {
		return fmt.Errorf("%w; install it, or give its path in workers.%s.command", err, p.Name)
	}
	return nil
}
