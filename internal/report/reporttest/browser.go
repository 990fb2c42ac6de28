package reporttest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"plateau/internal/testenv"
)

// Chromium is a browser that starts with its first tab. Tests share it one after another.
type Chromium struct {
	ctx  context.Context
	quit context.CancelFunc
}

// Quit ends the browser, if it was started.
func (c *Chromium) Quit() {
	if c.quit != nil {
		c.quit()
	}
}

// Tab fails its test if a page logs anything, throws, or asks for anything but itself.
type Tab struct {
	tb  testing.TB
	ctx context.Context

	mu     sync.Mutex
	page   string
	faults []string
}

// Tab opens a tab for as long as a test lasts.
func (c *Chromium) Tab(tb testing.TB) *Tab {
	b := &Tab{tb: tb}
	if path := testenv.Need(tb, "PLATEAU_TEST_CHROMIUM"); c.ctx == nil {
		c.ctx, c.quit = chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
			chromedp.ExecPath(path), chromedp.WSURLReadTimeout(time.Minute), chromedp.DisableGPU,
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		))
		b.must(chromedp.Do(c.ctx))
	}
	limited, stop := context.WithTimeout(c.ctx, 5*time.Minute)
	ctx, closeTab := chromedp.NewContext(limited, chromedp.WithListener(b.watch))
	b.ctx = ctx
	tb.Cleanup(func() {
		closeTab()
		stop()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			tb.Error(fault)
		}
	})
	b.Resize(1440, 900)
	_, err := chromedp.Call(ctx, network.Enable, network.EnableParams{})
	b.must(err)
	return b
}

func (b *Tab) watch(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if e.Request.URL == b.page || strings.HasPrefix(e.Request.URL, "data:") {
			return
		}
	case *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown, *log.EventEntryAdded:
	default:
		return
	}
	text, _ := json.Marshal(event) // it came as JSON
	b.faults = append(b.faults, fmt.Sprintf("%s: %T %.1500s", b.page, event, text))
}

func (b *Tab) must(err error) {
	b.tb.Helper()
	if err != nil {
		b.tb.Fatal(err)
	}
}

func (b *Tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.tb.Helper()
	b.must(chromedp.Do(b.ctx, steps...))
}

// Open loads a file, and returns when its charts are drawn.
func (b *Tab) Open(path string) *Tab {
	b.tb.Helper()
	page := (&url.URL{Scheme: "file", Path: path}).String()
	b.mu.Lock()
	b.page = page
	b.mu.Unlock()
	b.do(chromedp.Navigate(page))
	b.await(`document.querySelector("main section")`)
	return b
}

// await waits for a condition, and then for the frames in which charts get their size and are painted.
func (b *Tab) await(condition string) {
	b.tb.Helper()
	Eval[bool](b, `new Promise((done, fail) => {
		const deadline = Date.now() + 60000;
		const look = () => (`+condition+`) ? requestAnimationFrame(() => requestAnimationFrame(() => done(true))) : Date.now() > deadline ? fail(new Error("gave up")) : setTimeout(look, 5);
		look();
	})`)
}

// Eval is the value of an expression in the page.
func Eval[T any](b *Tab, expression string, args ...any) T {
	b.tb.Helper()
	if len(args) > 0 {
		expression = fmt.Sprintf(expression, args...)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.tb.Fatalf("%s: %v", expression, err)
	}
	return value
}

// Resize sets the window's size.
func (b *Tab) Resize(width, height int64) { b.do(chromedp.EmulateViewport(width, height)) }

// Darken makes the system's theme dark.
func (b *Tab) Darken() {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	b.must(err)
	b.await("true")
}

// Texts has what a reader sees in each visible element that matches.
func (b *Tab) Texts(selector string) []string {
	b.tb.Helper()
	return Eval[[]string](b, `[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText)`, selector)
}

// Shows checks that each phrase can be seen in the elements that match.
func (b *Tab) Shows(selector string, phrases ...string) {
	b.tb.Helper()
	text := strings.Join(b.Texts(selector), "\n")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			b.tb.Errorf("%s does not show %q, but:\n%.3000s", selector, phrase, text)
		}
	}
}

// Click presses the mouse on the first element that matches.
func (b *Tab) Click(selector string) {
	b.tb.Helper()
	at := Eval[[2]float64](b, `{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect();
		[box.x + Math.min(box.width / 2, 20), box.y + box.height / 2];
	}`, selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	b.await("true")
}

// Type replaces the text of an input, key by key.
func (b *Tab) Type(selector, keys string) {
	b.tb.Helper()
	Eval[bool](b, `{ const e = document.querySelector(%q); e.focus(); e.select(); true }`, selector)
	b.do(chromedp.KeyEvent(keys))
	b.await("true")
}

// Choose picks an option by its text.
func (b *Tab) Choose(selector, option string) {
	b.tb.Helper()
	Eval[bool](b, `{
		const e = document.querySelector(%q);
		e.selectedIndex = [...e.options].find((o) => o.text === %q).index;
		e.dispatchEvent(new Event("change"));
	}`, selector, option)
	b.await("true")
}

// Hover moves the mouse to some values on a chart's axes, and returns the place.
func (b *Tab) Hover(selector string, x, y float64) (left, top float64) {
	b.tb.Helper()
	at := Eval[[2]float64](b, `{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect(), [x, y] = echarts.getInstanceByDom(e).convertToPixel("grid", [%g, %g]);
		[box.x + x, box.y + y];
	}`, selector, x, y)
	b.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
	b.await(`document.querySelector(".tip")?.checkVisibility()`)
	return at[0], at[1]
}

// OpenMark clicks a chart's mark, and waits for its details.
func (b *Tab) OpenMark(selector string, x, y float64) {
	b.tb.Helper()
	b.do(chromedp.MouseClickXY(b.Hover(selector, x, y)))
	b.await(`document.querySelector("dialog[open]")`)
}

// OpenRow clicks the n-th row of the table of points, counted from 1, and waits for its details.
func (b *Tab) OpenRow(n int) {
	b.tb.Helper()
	Eval[any](b, `document.querySelector("dialog").close() ?? true`)
	b.Click(fmt.Sprintf("#points tbody tr:nth-child(%d) td", n))
	b.await(`document.querySelector("dialog[open]")`)
}

// Series is one that a chart has drawn.
type Series struct {
	Type, Name string
	// Data has a pair of values for each mark, or one value on an axis of categories.
	Data [][]float64
	// Bands counts its shaded areas.
	Bands int
}

// Drawn has the series of all the visible charts within an element.
func (b *Tab) Drawn(selector string) []Series {
	b.tb.Helper()
	return Eval[[]Series](b, `[...document.querySelectorAll(%q + " .chart")].filter((e) => e.querySelector("canvas")?.checkVisibility())
		.flatMap((e) => echarts.getInstanceByDom(e).getOption().series)
		.map((s) => ({Type: s.type, Name: s.name, Data: s.data.map((mark) => [mark.value ?? mark].flat()), Bands: s.markArea?.data.length}))`, selector)
}
