package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"plateau/internal/store"
)

// Without its limit each of these would take far more than the cap on memory or on CPU time.
func TestInputPastALimitIsRefusedUnderACap(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the caps are Linux's")
	}
	t.Parallel()
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	const ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	sweep := "sweep: [{"
	for i := range 12 {
		sweep += fmt.Sprintf("k%d: %s, ", i, ten)
	}
	dir := folder(t, "spec.yaml", simSpec("", twoLoads), "aliases.yaml", aliases, "deep.yaml", strings.Repeat("[", 1e6), "deep.json", strings.Repeat(`{"points":`, 3e5),
		"sweep.yaml", simSpec("", twoLoads)+sweep+"}]", "loop.yaml", "extends: loop.yaml", "case.yaml", scoredConfig, "huge", "", "logs/gen_only_0.txt", "")
	for _, sparse := range []string{"huge", "logs/gen_only_0.txt"} {
		if err := os.Truncate(filepath.Join(dir, sparse), 3<<30); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range []string{
		"plan huge", "plan /dev/zero", "plan aliases.yaml", "plan deep.yaml", "plan sweep.yaml", "plan loop.yaml", "plan spec.yaml --site huge",
		"plan spec.yaml --set loads.rounds=99999999999", "plan spec.yaml --set loads.isl=9999999999", "plan spec.yaml --set workers.server.tp=999999999",
		"run spec.yaml --set loads.dataset=trtllm_custom --set loads.dataset_path=huge --set loads.isl=null --set loads.osl=null",
		"run spec.yaml --set loads.dataset=sharegpt --set loads.dataset_path=huge --set loads.isl=null --set tokenizer=server",
		"run spec.yaml --set tokenizer=huge --set loads.prompts=text",
		"matrix full-sweep --config-files aliases.yaml --runner-config huge", "suite list huge", "suite list deep.yaml", "suite list aliases.yaml",
		"report huge --out r.html", "export deep.json", "gate deep.json --history h", "history add huge --history h",
		"score logs --config case.yaml --decode-steps 256", "a2a --ep_size 2 -b 99999999999",
	} {
		o := start(t, dir, "sh", "-c", `ulimit -d 1000000; ulimit -t 20; exec "$0" `+command, plateauBinary(t)).wait()
		if o.status != exitBadInput || strings.Contains(o.stderr, "goroutine ") || len(o.stderr) > 5000 {
			t.Errorf("%s: exit status %d: %.300s", command, o.status, o.stderr)
		}
	}
}

func TestARunKilledAtRandomMomentsResumesWhole(t *testing.T) {
	t.Parallel()
	dir := folder(t, "spec.yaml", "sweep: [{n: [1, 2, 3]}]\n"+simSpec("", "[{isl: 8, osl: 2, concurrency: [1, 2, 3, 4], rounds: 1, warmup: 0}]"))
	process := start(t, dir, plateauBinary(t), "run", "spec.yaml", "--out", "out")
	eventually(t, "the run is set up", func() bool {
		_, err := os.Stat(filepath.Join(dir, "out/order.json"))
		return err == nil
	})
	kept, random := map[string]string{}, rand.New(rand.NewPCG(1, 2)) // the folder of each valid point, by its key
	check := func() {
		run, err := store.Open(filepath.Join(dir, "out"))
		if err != nil {
			t.Fatal(err)
		}
		points, err := run.Points()
		if storedPoints(t, dir); err != nil {
			t.Fatal(err)
		}
		now := map[string]string{}
		for _, p := range points {
			if _, err := p.Trace(); err != nil || now[p.Key] != "" {
				t.Fatalf("%s is doubled, or its records are not whole: %v", p.Key, err)
			} else if p.Verdict.Valid {
				now[p.Key] = p.Dir
			}
		}
		for key, folder := range kept {
			if now[key] != folder {
				t.Fatalf("%s was lost or measured again", key)
			}
		}
		kept = now
	}
	for range 20 {
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		_ = process.Process.Kill() // it may have finished
		process.wait()
		check()
		process = start(t, dir, plateauBinary(t), "resume", "out")
	}
	process.wait().exits(0)
	if check(); len(kept) != 12 || len(storedPoints(t, dir)) != 12 {
		t.Errorf("%d points, want 12", len(kept))
	}
}
