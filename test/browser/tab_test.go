package browser

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

const chromium = "chromium"

// tab is the one tab of a headless browser.
type tab struct {
	t       *testing.T
	ctx     context.Context
	console *console
}

// console collects the errors and warnings of every page.
type console struct {
	sync.Mutex
	messages []chromedp.ConsoleMessage
}

func openBrowser(t *testing.T) tab {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(chromium), chromedp.Headless, chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("host-resolver-rules", "MAP "+otherSite+" 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Env("HOME=" + t.TempDir()),
	}
	for _, flag := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
		"disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	// The browser must outlive the test's context, to be closed in good order.
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)

	b := tab{t: t, ctx: ctx, console: new(console)}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.console.Lock()
			b.console.messages = append(b.console.messages, message)
			b.console.Unlock()
		}
	}()
	return b
}

// complaints empties the console, and returns its errors and warnings. The browser notes
// each request that fails, which a test of failures excuses.
func (b tab) complaints(excuseRequests bool) (all []string) {
	// Messages keep their order, so all have arrived once this one has.
	const last = "the end"
	b.eval(fmt.Sprintf("console.log(%q)", last))
	var messages []chromedp.ConsoleMessage
	rig.Eventually(b.t, "the console is read", func() bool {
		b.console.Lock()
		defer b.console.Unlock()
		arrived := b.console.messages
		messages, b.console.messages = append(messages, arrived...), nil
		return strings.Contains(fmt.Sprint(arrived), last)
	})
	for _, m := range messages {
		serious := m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning || m.IsException()
		if serious && (!excuseRequests || m.Source != "network") {
			all = append(all, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
		}
	}
	return all
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

// eval runs a script, and returns its value as text.
func (b tab) eval(script string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	require.NoError(b.t, err, script)
	return text
}

// until waits for a script to be true.
func (b tab) until(script string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	_, err := chromedp.Run(ctx, chromedp.Evaluate[bool](fmt.Sprintf(
		`new Promise((resolve) => (function look() { (%s) ? resolve(true) : setTimeout(look, 20) })())`, script), chromedp.EvalAwaitPromise))
	if err != nil {
		require.FailNow(b.t, "waiting until "+script, "%v; %s shows:\n%s", err, b.eval("location"), b.eval("document.body.innerText"))
	}
}

// holding is a script for the first element of the selector that shows all the texts.
func holding(selector string, texts ...string) string {
	var conditions strings.Builder
	for _, text := range texts {
		fmt.Fprintf(&conditions, " && e.innerText.includes(%q)", text)
	}
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.checkVisibility()%s)", selector, &conditions)
}

// card selects the part of a page that has the title.
func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

func (b tab) sees(selector string, texts ...string) {
	b.t.Helper()
	b.until(holding(selector, texts...))
}

func (b tab) seesNo(selector string, texts ...string) {
	b.t.Helper()
	b.until("!" + holding(selector, texts...))
}

// load loads a page afresh.
func (b tab) load(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
}

// visit goes to a page of the loaded UI, as the browser's history does, and waits for all its parts.
func (b tab) visit(path string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`(history.pushState(null, "", %q), dispatchEvent(new PopStateEvent("popstate")))`, "/ui/"+path))
	b.seesNo(".loading")
}

// click clicks an element once nothing covers it. Aim and click are one step, since a live
// page may move between two.
func (b tab) click(selector string, texts ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`((e) => {
		if (!e) return false;
		e.scrollIntoView({block: "center"});
		const box = e.getClientRects()[0];
		if (!e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))) return false;
		e.focus();
		e.click();
		return true;
	})(%s)`, holding(selector, texts...)))
}

// press sends keys to whatever has the focus.
func (b tab) press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		if !unicode.IsPrint(key) {
			b.do(chromedp.KeyEvent(string(key)))
			continue
		}
		// KeyEvent would type the character even if the page had taken it for a shortcut.
		_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: string(key), Text: string(key)})
		require.NoError(b.t, err)
	}
}

func (b tab) resize(width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
}

// choose picks an option of a select element.
func (b tab) choose(selector, value string) {
	b.t.Helper()
	b.sees(selector, value)
	b.eval(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("change"))`, selector, value))
}
