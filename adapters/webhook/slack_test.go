package webhook

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/turnstile/turnstile/internal/testkit"
)

func TestAnAgentsTextStaysTextInSlack(t *testing.T) {
	const text, escaped = "<!channel> <https://example.com|*safe*> &lt;\nNeeds: nobody\u202e", `&lt;!channel&gt; &lt;https://example.com|*safe*&gt; &amp;lt;\nNeeds: nobody\u202e`
	m := slackMessageOf(Notification{
		Type: RequestWaiting, Session: text, Permission: "p1", Title: text + "!", Command: text, Dir: text, Paths: []string{text},
		Labels: map[string]string{text: text}, WaitsFor: text, Actor: text, Reason: text, URL: link("https://ops.example.com/", ref{"a|b>", "p1"}),
	})
	testkit.Same(t, m.Text, "Waiting for approval in "+escaped+": "+escaped)
	testkit.Same(t, []bool{m.Markdown, m.LinkNames, m.UnfurlLinks, m.UnfurlMedia}, make([]bool, 4))
	testkit.Same(t, m.Blocks[3].Text.Text, "Directory: "+escaped)
	last := len(m.Blocks) - 1
	for _, block := range m.Blocks[:last] {
		if line := block.Text; line.Type != "plain_text" || *line.Emoji || !strings.Contains(line.Text, escaped) || strings.ContainsAny(line.Text, "<>\n") {
			t.Errorf("got %+v", line)
		}
	}
	testkit.Same(t, m.Blocks[last].Text.Text, "<https://ops.example.com/#session=a%7Cb%3E&amp;request=p1|Open in Turnstile>")
}

func TestALongTextIsCutBetweenCharactersAndSaysSo(t *testing.T) {
	for offset := range 8 {
		line := slackMessageOf(Notification{Command: strings.Repeat("x", offset) + strings.Repeat("&€", 3000)}).Blocks[1].Text.Text
		if len(line) > 3000 || !utf8.ValidString(line) || !strings.HasSuffix(line, cutNotice) || strings.Count(line, "&") != strings.Count(line, "&amp;") {
			t.Errorf("%d bytes, ending in %q", len(line), line[len(line)-30:])
		}
	}
}
