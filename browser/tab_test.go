package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// atRest is true once no button is still fading in, and deaf to clicks.
const atRest = `document.getAnimations().length === 0`

// tab fails its test on an uncaught exception, a dialog or a breach of the
// content security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	ctx, closeTab := chromedp.NewContext(browserOf(t))
	var mu sync.Mutex
	var trouble []string
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			trouble = append(trouble, fmt.Sprintf("%s %+v", event.ExceptionDetails.Text, event.ExceptionDetails.Exception))
		case *page.EventJavascriptDialogOpening:
			trouble = append(trouble, "a dialog opened: "+event.Message)
		case *log.EventEntryAdded:
			if event.Entry.Source == log.EntrySourceSecurity {
				trouble = append(trouble, event.Entry.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		for _, text := range trouble {
			t.Error(text)
		}
	})
	check(t, err)
	b := &tab{t, ctx}
	b.run(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(url))
	return b
}

func (b *tab) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, actions...))
}

// get runs an action that has a result.
func get[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return result
}

// send makes an action of a command of the DevTools protocol.
func send[P, R any](command cdp.Command[P, R], params P) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, command, params)
		return err
	})
}

// script fills the verbs of a format with JSON.
func script(format string, values ...any) string {
	var texts []any
	for _, value := range values {
		encoded, _ := json.Marshal(value)
		texts = append(texts, string(encoded))
	}
	return fmt.Sprintf(format, texts...)
}

func (b *tab) text(expression string) string {
	b.t.Helper()
	return get(b, chromedp.Evaluate[string](expression))
}

// until waits for an expression to be true. It outlasts a reload of the page.
func (b *tab) until(expression string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for poll := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-poll {
		if met, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); met {
			return
		}
	}
	b.t.Fatalf("never true: %s\nthe page says:\n%s", expression, b.text("document.body.innerText"))
}

// sees waits for a visible element with a text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(script(`[...document.querySelectorAll(%s)].some((e) => e.checkVisibility({visibilityProperty: true}) && e.textContent.includes(%s))`, selector, text))
}

func (b *tab) lacks(selector string) {
	b.t.Helper()
	b.until(script(`![...document.querySelectorAll(%s)].some((e) => e.checkVisibility({visibilityProperty: true}))`, selector))
}

// point is a place in the window.
type point [2]float64

// place returns where an element is.
func (b *tab) place(selector string) point {
	b.t.Helper()
	return get(b, chromedp.Evaluate[point](script(`{
		const [box] = document.querySelector(%s).getClientRects(); // The middle of a link that wraps may lie between its lines.
		[box.x + box.width / 2, box.y + box.height / 2] }`, selector)))
}

// aim scrolls to an element, waits until it is at rest, and moves the mouse onto it from elsewhere.
func (b *tab) aim(selector string) point {
	b.t.Helper()
	b.run(send(page.BringToFront, cdp.Empty{}))
	b.sees(selector, "")
	b.moveTo(point{1, 1})
	b.text(script(`document.querySelector(%s).scrollIntoView({block: "nearest"}); ""`, selector))
	b.rest()
	at := b.place(selector)
	b.moveTo(at)
	return at
}

// rest waits for a frame, and until no button is still fading in.
func (b *tab) rest() {
	b.t.Helper()
	b.text(`window.drawn = false; requestAnimationFrame(() => (window.drawn = true)); ""`)
	b.until("drawn && " + atRest)
}

func (b *tab) moveTo(at point) {
	b.t.Helper()
	b.run(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
}

// clickAt presses the mouse. The second press of a double click has the count 2.
func (b *tab) clickAt(at point, count int) {
	b.t.Helper()
	b.run(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(count)))
}

// click presses the mouse where the element is, as a person would.
func (b *tab) click(selector string) point {
	b.t.Helper()
	at := b.aim(selector)
	b.clickAt(at, 1)
	return at
}

// enter replaces the text of a field by typing.
func (b *tab) enter(selector, keys string) {
	b.t.Helper()
	b.sees(selector, "")
	b.text(script(`{ const field = document.querySelector(%s); field.focus(); field.select() }; ""`, selector))
	b.press(keys)
}

// pick sets a field that a test cannot type into.
func (b *tab) pick(selector, value string) {
	b.t.Helper()
	b.sees(selector, "")
	b.text(script(`{
		const field = document.querySelector(%s);
		field.focus();
		field.value = %s;
		for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, {bubbles: true})) }; ""`, selector, value))
}

func (b *tab) visit(fragment string) {
	b.t.Helper()
	b.text(script("location.hash = %s", fragment))
}

func (b *tab) reload() {
	b.t.Helper()
	b.run(chromedp.Reload())
	b.sees("#status", "Live")
}

// counts waits until a number of elements match.
func (b *tab) counts(selector string, want int) {
	b.t.Helper()
	b.until(script(`document.querySelectorAll(%s).length === %s`, selector, want))
}

// forgets waits until a text is nowhere in the page, not even in a hidden part.
func (b *tab) forgets(text string) {
	b.t.Helper()
	b.until(script(`!document.documentElement.outerHTML.includes(%s)`, text))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.run(send(page.BringToFront, cdp.Empty{}), chromedp.KeyEvent(keys))
}

// choose picks a setting's value and applies it, by keyboard.
func (b *tab) choose(setting, value string) {
	b.t.Helper()
	b.pick(field(setting), value)
	b.press("\t\r")
}

func field(setting string) string {
	return `[data-setting="` + setting + `"] :is(select, input):enabled`
}
