package load

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"plateau/internal/openai"
	"plateau/internal/result"
	"plateau/internal/testenv"
	"plateau/internal/workload"
)

const (
	event = `data: {"choices":[{"text":"a","finish_reason":"length"}]}` + "\n\ndata: [DONE]\n\n"
	reply = "HTTP/1.1 200 OK\r\nContent-Length: 73\r\n\r\n" + event
)

func config(t *testing.T, address string, requests, concurrency int, arrivals workload.Arrivals) Config {
	source, err := new(workload.Library).Open(t.Context(), workload.Config{Dataset: workload.Random, ISL: workload.Exactly(8), OSL: workload.Exactly(1)}, workload.AssumedLexicon(1000))
	if err != nil {
		t.Fatal(err)
	}
	w, err := source.Draw(workload.Draw{Count: requests, Arrivals: arrivals})
	if err != nil {
		t.Fatal(err)
	}
	return Config{
		Target: Target{URL: &url.URL{Scheme: "http", Host: address, Path: openai.CompletionsPath}},
		Format: openai.Format{Models: []string{"m"}, Stream: true}, Requests: w.Requests, Count: requests, Prompts: w.Prompts,
		Concurrency: concurrency, OpenLoop: arrivals.OpenLoop(), Stall: time.Minute,
	}
}

func send(ctx context.Context, t *testing.T, cfg Config) (trace *result.Trace, failures map[string]int) {
	t.Helper()
	trace, err := Run(ctx, cfg)
	if err != nil {
		t.Fatal(err)
	}
	failures = map[string]int{}
	for _, r := range trace.Records {
		if !r.Succeeded() {
			failures[r.Failure.Code]++
		}
	}
	return trace, failures
}

// rawServer gives each connection to a function, with one that reads its next request.
func rawServer(t *testing.T, listener net.Listener, handle func(conn net.Conn, next func() bool)) string {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				reader := bufio.NewReader(conn)
				handle(conn, func() bool {
					request, err := http.ReadRequest(reader)
					if err == nil {
						_, err = io.Copy(io.Discard, request.Body)
					}
					return err == nil
				})
			}()
		}
	}()
	return listener.Addr().String()
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestAConnectionThatTheServerClosedIsDialledAgain(t *testing.T) {
	for _, linger := range []time.Duration{0, 5 * time.Millisecond} {
		var served atomic.Int64
		address := rawServer(t, listen(t), func(conn net.Conn, next func() bool) {
			if next() {
				served.Add(1)
				fmt.Fprint(conn, reply) // it promises to keep the connection, as llama-server does
				time.Sleep(linger)
			}
		})
		trace, failures := send(t.Context(), t, config(t, address, 200, 8, workload.Arrivals{}))
		if len(failures) > 0 || len(trace.Records) != 200 || served.Load() != 200 {
			t.Errorf("%d records, %d served, failures %v", len(trace.Records), served.Load(), failures)
		}
	}
}

func TestARequestThatTheServerTookIsNeverSentTwice(t *testing.T) {
	var taken atomic.Int64
	address := rawServer(t, listen(t), func(conn net.Conn, next func() bool) {
		for next() && taken.Add(1) != 3 {
			fmt.Fprint(conn, reply)
		}
	})
	if _, failures := send(t.Context(), t, config(t, address, 6, 1, workload.Arrivals{})); failures[result.FailCut] != 1 || taken.Load() != 6 {
		t.Errorf("%d taken, failures %v", taken.Load(), failures)
	}
}

func TestDiallingSuitsAShortAcceptQueue(t *testing.T) {
	listener := listen(t)
	raw, _ := listener.(*net.TCPListener).SyscallConn()
	if err := raw.Control(func(fd uintptr) { _ = syscall.Listen(int(fd), 4) }); err != nil {
		t.Fatal(err)
	}
	address := rawServer(t, listener, func(conn net.Conn, next func() bool) {
		for next() {
			fmt.Fprint(conn, reply)
		}
	})
	if trace, failures := send(t.Context(), t, config(t, address, 300, 300, workload.Arrivals{})); len(failures) > 0 || len(trace.Records) != 300 {
		t.Errorf("%d records, failures %v", len(trace.Records), failures)
	}
}

func TestRepliesThatAreNotHTTPOrNeverEnd(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	for name, c := range map[string]struct{ opening, forever, failure string }{
		"garbage":              {"\x00\xff\r\n", "", result.FailMalformed},
		"endless headers":      {"HTTP/1.1 200 OK\r\n", "X-More: " + strings.Repeat("x", 1000) + "\r\n", result.FailMalformed},
		"endless continues":    {"", "HTTP/1.1 100 Continue\r\n\r\n", result.FailMalformed},
		"an endless line":      {"HTTP/1.1 200 OK\r\n\r\ndata: ", strings.Repeat("x", 1<<16), result.FailMalformed},
		"an endless error":     {"HTTP/1.1 500 No\r\n\r\n", strings.Repeat("x", 1<<10), result.FailHTTPStatus},
		"a continue first":     {"HTTP/1.1 100 Continue\r\n\r\n" + reply, "", ""},
		"held open after DONE": {chunked + "49\r\n" + event + "\r\n", "", ""},
	} {
		address := rawServer(t, listen(t), func(conn net.Conn, next func() bool) {
			for next() {
				_, err := fmt.Fprint(conn, c.opening)
				for c.forever != "" && err == nil {
					_, err = fmt.Fprint(conn, c.forever)
				}
			}
		})
		trace, failures := send(t.Context(), t, config(t, address, 2, 1, workload.Arrivals{}))
		if len(trace.Records) != 2 || c.failure == "" && len(failures) > 0 || c.failure != "" && failures[c.failure] != 2 {
			t.Errorf("%s: %d records, failures %v", name, len(trace.Records), failures)
		}
	}
}

func TestAnOpenLoopDoesNotWaitForRepliesAndAClosedOneDoes(t *testing.T) {
	const requests = 40
	all := make(chan struct{})
	mock := testenv.Serve(t, func(c *testenv.Call) {
		if c.Serial == requests-1 {
			close(all)
		}
		<-all
		fmt.Fprint(c.Writer, event)
	})
	trace, failures := send(t.Context(), t, config(t, mock.Listener.Addr().String(), requests, 0, workload.Arrivals{Rate: 50, Burstiness: 1}))
	for _, r := range trace.Records {
		if r.WriteNs < r.DueNs || r.SentNs < r.WriteNs || r.FirstTokenNs < r.SentNs || len(failures) > 0 {
			t.Fatalf("times out of order, or a failure: %+v", r)
		}
	}

	var inFlight, peak atomic.Int64
	mock = testenv.Serve(t, func(c *testenv.Call) {
		if n := inFlight.Add(1); n > peak.Load() {
			peak.Store(n)
		}
		c.Wait(5 * time.Millisecond)
		inFlight.Add(-1)
		fmt.Fprint(c.Writer, event)
	})
	if send(t.Context(), t, config(t, mock.Listener.Addr().String(), requests, 3, workload.Arrivals{})); peak.Load() > 3 || len(mock.Calls()) != requests {
		t.Errorf("%d requests, %d at once", len(mock.Calls()), peak.Load())
	}
}

func TestOneSilentStreamEndsAloneAndQueueingIsNoStall(t *testing.T) {
	mock := testenv.Serve(t, func(c *testenv.Call) {
		switch c.Serial {
		case 0:
			c.Tokens(1, 0)
			c.Wait(time.Hour)
		case 1:
			c.Wait(3 * time.Second)
			fmt.Fprint(c.Writer, event)
		default:
			c.Tokens(200, 20*time.Millisecond)
			fmt.Fprint(c.Writer, event)
		}
	})
	cfg := config(t, mock.Listener.Addr().String(), 3, 3, workload.Arrivals{})
	cfg.Stall = 500 * time.Millisecond
	if trace, failures := send(t.Context(), t, cfg); trace.EndedEarly != nil || len(failures) != 1 || failures[result.FailStalled] != 1 {
		t.Errorf("ended early: %v; failures %v", trace.EndedEarly, failures)
	}
}

func TestCancellingKeepsTheRecordsAndNoDescriptor(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	mock := testenv.Serve(t, func(c *testenv.Call) {
		if c.Serial < 5 {
			fmt.Fprint(c.Writer, event)
			return
		}
		cancel()
		c.Wait(time.Hour)
	})
	before, _ := os.ReadDir("/dev/fd")
	trace, failures := send(ctx, t, config(t, mock.Listener.Addr().String(), 100, 1, workload.Arrivals{}))
	if len(trace.Records) != 6 || failures[result.FailCancelled] != 1 || trace.EndedEarly.Code != result.EndInterrupted {
		t.Errorf("%d records, failures %v, ended %v", len(trace.Records), failures, trace.EndedEarly)
	}
	mock.Close()
	if after, _ := os.ReadDir("/dev/fd"); len(after) >= len(before) {
		t.Errorf("%d descriptors before, with the listener, and %d after", len(before), len(after))
	}
}

func TestAServerThatGoesAwayEndsTheLoad(t *testing.T) {
	listener := listen(t)
	address := rawServer(t, listener, func(conn net.Conn, next func() bool) {
		next()
		listener.Close()
		fmt.Fprint(conn, reply)
	})
	trace, _ := send(t.Context(), t, config(t, address, 1000, 1, workload.Arrivals{}))
	if len(trace.Records) > 2 || !trace.Records[0].Succeeded() || !strings.Contains(trace.EndedEarly.Message, "connection refused") {
		t.Errorf("%d records, ended %v", len(trace.Records), trace.EndedEarly)
	}
}
