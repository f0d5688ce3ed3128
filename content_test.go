package turnstile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// filler makes the two texts of a diff too large to store.
var filler = strings.Repeat("unchanged\n", 3400)

func edit(oldText, newText string) fsm.Ask {
	diff := map[string]string{"type": "diff", "path": "/repo/a", "oldText": oldText, "newText": newText}
	return fsm.Ask{Title: "edit", Kind: fsm.KindEdit, Content: testkit.Must(json.Marshal([]any{"first", diff}))}
}

func (w *world) stored(s *turnstile.Session, ask fsm.Ask) fsm.Request {
	w.Helper()
	result := w.do(s, ask)
	return testkit.Must(result.State.Request(result.Permission))
}

func TestAnEditOfALargeFileIsStoredAsHunks(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		small := edit("a\n", "b\n")
		expect(w, "what fits", string(w.stored(s, small).Content), string(small.Content))
		expect(w, "what does not", string(w.stored(s, edit(filler+"a\n", filler+"b\n")).Content),
			`["first",{"type":"hunks","path":"/repo/a","oldLines":3401,"newLines":3401,"added":1,"removed":1,"hunks":[`+
				`{"oldStart":3398,"newStart":3398,"lines":[" unchanged\n"," unchanged\n"," unchanged\n","-a\n","+b\n"]}]}]`)

		deep := edit(filler, filler)
		deep.Content = []byte(strings.Replace(string(deep.Content), `"first"`, strings.Repeat("[", 70)+strings.Repeat("]", 70), 1))
		expect(w, "a preview of what is too deep", gjson.GetBytes(w.stored(s, deep).Content, "truncated").Bool(), true)
	})
}

func TestEditsWithTheSameHunksAreStillOtherRequests(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		one := w.stored(s, edit("1\n"+filler+"a\n", "1\n"+filler+"b\n"))
		other := w.stored(s, edit("2\n"+filler+"a\n", "2\n"+filler+"b\n"))
		expect(w, "content", string(one.Content), string(other.Content))
		expect(w, "the same fingerprint", one.Fingerprint == other.Fingerprint, false)
	})
}

func TestWholeTextsAreRedactedBeforeHunksAreCut(t *testing.T) {
	key := func(middle string) string {
		body := strings.Repeat("secret\n", 10)
		return filler + "BEGIN\n" + body + middle + body + "END\n"
	}
	onFakeClock(t, func(w *world) {
		seen := map[string]int{}
		host := w.host(turnstile.WithRedactor(func(field, text string) string {
			seen[field] = len(text)
			return text
		}))
		w.apply(host, `redact: ['(?s)BEGIN.*END']`)
		content := w.stored(w.session(host, "s"), edit(key("secret 1\n"), key("secret 2\n"))).Content
		expect(w, "a secret", strings.Contains(string(content), "secret"), false)
		expect(w, "counts", gjson.GetBytes(content, "1.[added,removed,omitted,hunks]").Raw, "[1,1,2,[]]")
		whole := len(key("secret 1\n"))
		expect(w, "sizes", fmt.Sprint(seen["content.oldText"], seen["content.newText"]), fmt.Sprint(whole, whole))
	})
}
