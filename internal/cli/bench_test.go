package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

func TestCountsAgreeWithTheRefereeUnderEveryQuirk(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the referee runs on Linux")
	}
	t.Parallel()
	quirks := []string{"role-first", "reasoning", "crlf", "comments", "split-utf8", "batch", "no-usage", "error-event", "cut", "crlf,comments,split-utf8,batch,no-usage,reasoning"}
	for _, quirk := range quirks {
		for backend, tokensPerEvent := range map[string]string{"openai": "1", "openai-chat": "3"} {
			t.Run(quirk+"/"+backend, func(t *testing.T) {
				url := serve(t, refereeBinary(t), "-ttft=250ms", "-gap=5ms", "-quirk", quirk, "-tokens-per-event", tokensPerEvent)
				o := plateau(t, "", benchArgs(url, "--json", "--ignore-eos", "--backend", backend, "--num-prompts=20", "--max-concurrency=20", "--random-output-len=20")...)
				response, err := http.Get(url + "/truth")
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				truth := decode[struct {
					Requests, Tokens float64
					Prompt           float64 `json:"prompt_tokens"`
					Failed           float64 `json:"failed_requests"`
				}](t, string(body))
				status := 0
				if truth.Failed > 0 {
					status = exitInvalid
				}
				wantMetrics(t, o.exits(status).point(), result.Metrics{
					"completed": truth.Requests, "failed": truth.Failed, "total_output_tokens": truth.Tokens, "total_input_tokens": truth.Prompt,
				})
			})
		}
	}
}

func TestHTTPSWithTokenHeadersAndExtraBody(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-very-secret")
	mock := testenv.NewMock(t, (*testenv.Call).Answer)
	mock.StartTLS()
	bench(t, mock.URL).exits(exitFailed, "certificate", "--insecure")
	o := bench(t, mock.URL+"/v1/", "--insecure", "--header", "X-One=1", "X-Two: a=b", "--extra-body", `{"top_k": 12345678901234567890}`, "--random-input-len=50000")
	if p := o.exits(0).point(); runtime.GOOS == "linux" && p.Provenance.Clock != result.KernelClock {
		t.Errorf("the clock beneath TLS is %q", p.Provenance.Clock)
	}
	call := mock.Calls()[0]
	if h := call.Request.Header; h.Get("Authorization") != "Bearer sk-very-secret" || h.Get("X-One") != "1" || h.Get("X-Two") != "a=b" ||
		!strings.Contains(string(call.Raw), `"top_k":12345678901234567890`) || call.PromptTokens() != 50000 {
		t.Errorf("headers %v, body %.200s", h, call.Raw)
	}

	echo := testenv.Serve(t, func(c *testenv.Call) {
		http.Error(c.Writer, "bad key "+c.Request.Header.Get("Authorization"), http.StatusUnauthorized)
	})
	if o := bench(t, echo.URL).exits(exitInvalid, "HTTP 401 Unauthorized: bad key Bearer ***"); strings.Contains(o.stdout, "very-secret") {
		t.Error("the key shows in the result")
	}
}

func TestAWholeReplyHasNoTTFTAndStaysValid(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	p := bench(t, mock.URL, "--non-streaming", "--gpus=2", "--goodput", "e2el:100000").exits(0).point()
	wantAbsent(t, p, "mean_ttft_ms", "mean_tpot_ms", "mean_itl_ms")
	wantMetrics(t, p, result.Metrics{
		"total_output_tokens": 32, "output_throughput_per_gpu": p.Metrics["output_throughput"] / 2, "request_goodput": p.Metrics["request_throughput"],
	})
	if _, sent := mock.Calls()[0].Body["stream_options"]; sent {
		t.Error("stream_options were sent without a stream")
	}
}

func TestARefusedConnectionIsNamed(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	bench(t, "http://"+listener.Addr().String()).exits(exitFailed, "connection refused", listener.Addr().String())
}

func TestTheServersOwnAccountIsStored(t *testing.T) {
	t.Parallel()
	var tokens, resets atomic.Int64
	mock := testenv.Serve(t, func(c *testenv.Call) {
		tokens.Add(int64(c.MaxTokens()))
		c.Answer()
	})
	mock.Routes.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"iter": 1}]`) })
	mock.Routes.HandleFunc("/prometheus/metrics", func(w http.ResponseWriter, _ *http.Request) {
		n := tokens.Load()
		fmt.Fprintf(w, "# TYPE trtllm_generation_tokens_total counter\ntrtllm_generation_tokens_total{rank=\"0\"} %d\ntrtllm_generation_tokens_total{rank=\"1\"} %d\n", 100+n/2, n/2)
		fmt.Fprintf(w, "# TYPE trtllm_prompt_cached_tokens_total counter\ntrtllm_prompt_cached_tokens_total %d\n", 7*n)
	})
	mock.Routes.HandleFunc("/perf_metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"perf_metrics":{"timing_metrics":{"arrival_time":8,"first_scheduled_time":8.25,"first_token_time":8.75}}},
			{"gen_perf_metrics":{"perf_metrics":{"timing_metrics":{"kv_cache_transfer_start":4,"kv_cache_transfer_end":4.125}}}}]`)
	})
	mock.Routes.HandleFunc("POST /reset", func(w http.ResponseWriter, _ *http.Request) {
		resets.Add(1)
		fmt.Fprint(w, `{"success": false}`)
	})
	out := filepath.Join(t.TempDir(), "out")
	p := bench(t, mock.URL, "--num-warmups=2", "--reset-cache=/reset", "--out", out).exits(exitInvalid).point()
	if s := p.Server; s.Totals[result.TotalOutputTokens] != 32 || s.PhasesMs["queue"] != 250 || s.PhasesMs["first_token"] != 500 || s.PhasesMs["decode_kv_transfer"] != 125 {
		t.Errorf("the server's account is %+v", s)
	}
	wantFinding(t, p.Verdict.Reasons, "unexpected_cache_hits", "224 prompt tokens")
	wantFinding(t, p.Verdict.Warnings, "cache_reset_failed", "answered that it failed")
	if inProcess(t, "score", out).exits(exitInvalid, "unexpected_cache_hits"); resets.Load() < 2 {
		t.Error("a refused reset was not tried again")
	}
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	for flags, phrase := range map[string]string{
		"--random-range-ratio 0.8":                "opposite things",
		"--like vllm --random-range-ratio 1":      "--random-range-ratio: must be from 0 to below 1",
		"--like sglang":                           `--like: "sglang" is unknown`,
		"--use-beam-search":                       "--use-beam-search cannot be honoured",
		"--sonnet-input-len 5":                    "--sonnet-input-len cannot be honoured",
		"--best-of 2":                             "--best-of: cannot be honoured",
		"--backend tgi":                           `--backend: "tgi" is unknown`,
		"--dataset-name burstgpt":                 `--dataset-name: "burstgpt" is unknown`,
		"--tokenizer-mode mistral":                "--tokenizer-mode",
		"--max-concurency 4":                      "did you mean --max-concurrency?",
		"--max-concurrency 0":                     "--max-concurrency: must be from 1",
		"--num-prompts 0":                         "--num-prompts: must be from 1",
		"--num-prompts many":                      "num-prompts",
		"--random-input-len 0":                    "--random-input-len:",
		"--request-rate 0":                        "--request-rate: must be from",
		"--request-rate nan":                      "--request-rate: must be from",
		"--request-rate 1 --burstiness -1":        "--burstiness: must be from",
		"--num-warmups -1":                        "--num-warmups: must be from 0",
		"--goodput itl:5":                         "--goodput:",
		"--metric-percentiles 101":                "--metric-percentiles:",
		"--percentile-metrics ttfb":               "--percentile-metrics:",
		`--extra-body {"max_tokens":1}`:           "cannot be overridden",
		"--extra-body [1]":                        "--extra-body: must be one JSON object",
		"--base-url 127.0.0.1:1":                  "--base-url: want an address",
		"--dataset-path data.json":                "--dataset-path: is given, but the dataset is random",
		"--dataset-name trtllm_custom":            "--dataset-path: is needed",
		"--dsv4":                                  "--dsv4: needs --use-chat-template",
		"--tokenizer /no/such/folder":             "/no/such/folder",
		"--save-result --result-dir /dev/null/no": "the result cannot be written",
	} {
		bench(t, mock.URL, strings.Fields(flags)...).exits(exitBadInput, phrase)
	}
	bench(t, mock.URL, "--header", "X-A=b\r\nX-B: c").exits(exitBadInput, "--header: the value of X-A has a line break")
	if calls := mock.Calls(); len(calls) > 0 {
		t.Errorf("%d requests were sent", len(calls))
	}
}
