package acp_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func TestARequestThatIsNestedTooDeeplyIsCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		deep := strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)
		r.agent.say(request("1", "session/request_permission", `{"sessionId":"s1","toolCall":{"rawInput":`+deep+`},`+answers+`}`))
		r.agent.hears("reply 1 cancelled")
		r.editor.hears()
	})
}

func TestALineThatIsCutShortDoesNotSwallowTheNext(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.ask("1")
		_, err := io.WriteString(r.agent.out, `{"jsonrpc":`)
		w.must(err)
		r.crash()
		r.editor.hears("", "$/cancel_request")
	})
}

func TestTheEditorsEndAnswersOpenRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.ask("1")
		w.must(r.editor.out.Close())
		r.agent.hears("reply 1 cancelled")
		r.agent.say(modeUpdate("architect"), reply("50", `{"stopReason":"cancelled"}`))
		r.crash()
		w.audits("abandoned/")
		equal(t, w.state().Mode, "architect")
	})
}

func TestAReusedToolCallIDInheritsNothingFromAFailedCall(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: fsm.SetPolicy{Auto: new(true)}}).create(modes("code"))
		r.agent.say(
			update("tool_call", `"toolCallId":"c1","kind":"read","locations":[{"path":"/work/a"}]`),
			update("tool_call_update", `"toolCallId":"c1","status":"failed"`),
			update("tool_call", `"toolCallId":"c1","title":"rm -r build"`),
			request("1", "session/request_permission", `{"sessionId":"s1","toolCall":{"toolCallId":"c1"},`+answers+`}`))
		w.audits("pending/")
	})
}

func TestEveryChunkOfContentCountsForARequest(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		diff := func(path string) string {
			return update("tool_call_content_chunk", `"toolCallId":"c1","content":{"type":"diff","path":"`+path+`","oldText":"`+strings.Repeat("x", 600<<10)+`"}`)
		}
		r.agent.say(diff("/work/a"), diff("/work/b"), diff("/elsewhere"), permission("1"))
		equal(t, w.state().Pending[0].Paths, []string{"/work/a", "/work/b", "/elsewhere"})
	})
}

func TestAnEarlyRequestOutlivesALapseBeforeTheNewSession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{options: []turnstile.Option{turnstile.WithLease(2 * time.Second)}})
		r.editor.say(request("1", "session/new", `{"cwd":"/work"}`))
		dialog := r.ask("0")
		r.cable.Cut.Store(true)
		r.agent.say(reply("1", `{"sessionId":"s1"}`))
		w.wait(5 * time.Second)
		r.mend()
		r.editor.say(click(dialog, "yes"))
		r.agent.hears("session/new", "reply 0 yes")
	})
}
