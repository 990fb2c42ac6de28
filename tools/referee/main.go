// Referee is an OpenAI-compatible server that paces tokens at a configured
// speed and records when it really wrote them, so that the figures of a load
// generator can be checked against an independent clock. It runs on Linux.
package main

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"
)

type config struct {
	ttft           time.Duration
	gap            time.Duration
	tokensPerEvent int
	quirks         quirks
}

// quirks are wire behaviours that a correct client must get right. README.md
// describes each.
type quirks struct {
	roleFirst, reasoning, crlf, comments, splitUTF8 bool
	batch, noUsage, errorEvent, cut                 bool
	slowHealth                                      time.Duration
}

const quirkNames = "role-first, reasoning, crlf, comments, split-utf8, batch, no-usage, error-event, cut, slow-health=SECONDS"

// set turns on each quirk in a comma-separated list.
func (q *quirks) set(list string) error {
	switches := map[string]*bool{
		"role-first": &q.roleFirst, "reasoning": &q.reasoning, "crlf": &q.crlf,
		"comments": &q.comments, "split-utf8": &q.splitUTF8, "batch": &q.batch,
		"no-usage": &q.noUsage, "error-event": &q.errorEvent, "cut": &q.cut,
	}
	for name := range strings.SplitSeq(list, ",") {
		if on, ok := switches[name]; ok {
			*on = true
			continue
		}
		value, ok := strings.CutPrefix(name, "slow-health=")
		seconds, err := strconv.ParseFloat(value, 64)
		if !ok || err != nil || seconds < 0 {
			return fmt.Errorf("want one of: %s", quirkNames)
		}
		q.slowHealth = time.Duration(seconds * float64(time.Second))
	}
	if q.errorEvent && q.cut {
		return errors.New("error-event and cut claim the same requests: choose one")
	}
	return nil
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("referee: ")

	var cfg config
	addr := flag.String("addr", "127.0.0.1:0", "loopback address to listen on; port 0 picks a free one")
	flag.DurationVar(&cfg.ttft, "ttft", 100*time.Millisecond, "time from reading a request to its first token")
	flag.DurationVar(&cfg.gap, "gap", 20*time.Millisecond, "time per token after the first")
	flag.IntVar(&cfg.tokensPerEvent, "tokens-per-event", 1, "tokens in each event after the first")
	flag.Func("quirk", "wire behaviour to turn on (repeatable): "+quirkNames, cfg.quirks.set)
	certificate := flag.String("tls", "", "serve HTTPS, and write the certificate to trust to this file")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q", flag.Arg(0))
	}
	if cfg.ttft < 0 || cfg.gap < 0 || cfg.tokensPerEvent < 1 {
		log.Fatal("-ttft and -gap must not be negative, and -tokens-per-event must be at least 1")
	}

	scheme, secure := "http", (*tls.Config)(nil)
	if *certificate != "" {
		var err error
		if secure, err = selfSigned(*certificate); err != nil {
			log.Fatal(err)
		}
		scheme = "https"
	}
	ln, err := listen(*addr, secure)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s://%s\n", scheme, ln.Addr())
	log.Fatal(serve(ln, cfg))
}
