package e2e

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/corbel-iam/corbel/internal/testkit"
)

var shotsDir = flag.String("console.shots", "", "folder for a screenshot of each page of the console, in both themes and at both widths")

// markup would change a page, and raise its flag, if any page took it for more than text.
const markup = `<img src=x class=injected onerror="flag=1">'"</title></textarea><b class=injected>`

// browser is real Chromium, with a profile of its own.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Must(exec.LookPath("chromium"))), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Whatever the browser wants for itself, it reaches nothing but the test's own servers.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	return (&browser{t, allocator}).newTab()
}

// newTab opens another tab, with the same cookies.
func (b *browser) newTab() *browser {
	b.t.Helper()
	var complaints output
	ctx, stop := chromedp.NewContext(b.ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			fmt.Fprintln(&complaints, e.ExceptionDetails.Text, e.ExceptionDetails.Exception.Description)
		case *cdplog.EventEntryAdded:
			if e.Entry.Source == "security" {
				fmt.Fprintln(&complaints, e.Entry.Text)
			}
		}
	}))
	b.t.Cleanup(func() {
		if stop(); complaints.String() != "" {
			b.t.Errorf("the browser complained:\n%s", complaints.String())
		}
	})
	testkit.OK(b.t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	return &browser{b.t, ctx}
}

// act does something in the tab. The limit is there only so that a broken test ends.
func act[T any](b *browser, what string, do func(context.Context) (T, error)) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 45*time.Second)
	defer cancel()
	result, err := do(ctx)
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		b.t.Fatalf("%s: %v, at %.2000s", what, err, text)
	}
	return result
}

func (b *browser) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	act(b, what, func(ctx context.Context) (chromedp.Void, error) { return chromedp.Void{}, chromedp.Do(ctx, steps...) })
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	return act(b, script, func(ctx context.Context) (T, error) { return chromedp.Run(ctx, chromedp.Evaluate[T](script)) })
}

// load takes steps that lead to another page, and returns its status.
func (b *browser) load(what string, steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	status := act(b, what, func(ctx context.Context) (int, error) {
		response, err := chromedp.RunResponse(ctx, steps...)
		if err != nil {
			return 0, err
		}
		return int(response.Status), nil
	})
	if evaluate[bool](b, `"flag" in window || document.querySelector(".injected") !== null`) {
		b.t.Errorf("markup was taken for more than text at %s", b.address())
	}
	return status
}

func (b *browser) open(address string) int {
	b.t.Helper()
	return b.load("open "+address, chromedp.Navigate(address))
}

func (b *browser) address() string { return evaluate[string](b, `location.href`) }
func (b *browser) text() string    { return evaluate[string](b, `document.body.innerText`) }

// control finds what can be seen and used by its words, or by its label. A dialog that is open comes first.
func control(words string) string {
	return `[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button, summary, input")].find(e => e.checkVisibility() &&
		(e.getAttribute("aria-label") ?? e.innerText).replace(/\s+/g, " ").trim() === ` + string(testkit.JSON(words)) + `)`
}

func (b *browser) offers(words string) bool {
	b.t.Helper()
	return evaluate[bool](b, control(words)+" !== undefined")
}

// click aims the mouse at a control.
func (b *browser) click(words string) chromedp.Action[chromedp.Void] {
	b.t.Helper()
	at := evaluate[[]float64](b, `{ const e = `+control(words)+`; e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }`)
	return chromedp.MouseClickXY(at[0], at[1])
}

// press clicks on a control that stays on the page.
func (b *browser) press(words string) {
	b.t.Helper()
	b.do("press "+words, b.click(words))
}

// follow clicks on a control that leads to a page, and expects that to be a success.
func (b *browser) follow(words string) {
	b.t.Helper()
	if status := b.try(words); status != http.StatusOK {
		b.t.Fatalf("%s led to a %d: %s", words, status, b.text())
	}
}

func (b *browser) try(words string) int {
	b.t.Helper()
	return b.load("follow "+words, b.click(words))
}

// confirm is follow for a control that asks first.
func (b *browser) confirm(words string) {
	b.t.Helper()
	b.press(words)
	b.follow(words)
}

// fill types into fields, given their names and texts in turn.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		field := `main [name="` + pair[0] + `"]:not([type=hidden]), body > form [name="` + pair[0] + `"]`
		b.do("fill "+pair[0], chromedp.Focus(chromedp.CSS(field)), chromedp.Evaluate[chromedp.Void](`document.activeElement.select()`))
		act(b, "type", func(ctx context.Context) (chromedp.Void, error) {
			_, err := chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: pair[1]})
			return chromedp.Void{}, err
		})
	}
}

// choose sets the first select that matches.
func (b *browser) choose(selector, value string) {
	b.t.Helper()
	script := fmt.Sprintf(`{ const e = document.querySelector(%s); e.value = %s; e.dispatchEvent(new Event("input", {bubbles: true})); e.value }`, testkit.JSON(selector), testkit.JSON(value))
	if chosen := evaluate[string](b, script); chosen != value {
		b.t.Fatalf("%s does not offer %s", selector, value)
	}
}

func (b *browser) attach(field, name string, data []byte) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), name)
	testkit.OK(b.t, os.WriteFile(path, data, 0o600))
	b.do("attach "+name, chromedp.SetUploadFiles(chromedp.CSS(`[name="`+field+`"]`), []string{path}))
}

// sees waits until the page shows each text, without loading it again.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		act(b, "see "+text, func(ctx context.Context) (bool, error) {
			return chromedp.Run(ctx, chromedp.Poll[bool](`document.body.innerText.includes(`+string(testkit.JSON(text))+`)`,
				chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(0)))
		})
	}
	if evaluate[bool](b, `"flag" in window || document.querySelector(".injected") !== null`) {
		b.t.Errorf("markup was taken for more than text at %s", b.address())
	}
}

// signIn goes from any page of the console through the provider, and back.
func (b *browser) signIn(address, login string) {
	b.t.Helper()
	b.open(address)
	b.follow("Continue with single sign-on")
	b.fill("login", login)
	b.follow("Sign in")
}

//go:embed testdata/page_faults.js
var pageFaults string

// inspect holds the page to its labels, its contrast and its width, in both themes and at both widths.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, size := range []struct {
		name          string
		width, height int64
	}{{"phone", 390, 780}, {"desk", 1280, 800}} {
		b.do("resize", chromedp.EmulateViewport(size.width, size.height))
		for _, theme := range []string{"dark", "light"} {
			evaluate[string](b, fmt.Sprintf(`document.documentElement.dataset.theme = %q`, theme))
			for _, fault := range evaluate[[]string](b, pageFaults) {
				b.t.Errorf("%s, %s, %s: %s", name, size.name, theme, fault)
			}
			if *shotsDir != "" {
				image := act(b, "screenshot", func(ctx context.Context) ([]byte, error) { return chromedp.Run(ctx, chromedp.FullScreenshot(100)) })
				testkit.OK(b.t, os.WriteFile(filepath.Join(*shotsDir, name+"-"+size.name+"-"+theme+".png"), image, 0o600))
			}
		}
	}
}
