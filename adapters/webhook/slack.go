package webhook

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnstile/turnstile/internal/escape"
)

const (
	// maxSlackBytes keeps a block within Slack's limit of 3,000 characters.
	maxSlackBytes = 2900
	// maxPreviewBytes bounds each part of the line that a phone shows.
	maxPreviewBytes = 300
	cutNotice       = "… [cut]"
)

// slackMessage is the body of a post in the format [Slack]. Only its link is markup.
// All else is plain text, which Slack neither formats nor searches for mentions and URLs.
type slackMessage struct {
	// Text stands in for the blocks in a notification.
	Text   string       `json:"text"`
	Blocks []slackBlock `json:"blocks"`

	Markdown    bool   `json:"mrkdwn"`
	Parse       string `json:"parse"`
	LinkNames   bool   `json:"link_names"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

func slackMessageOf(n Notification) slackMessage {
	headline := "Waiting for approval"
	if n.Type == RequestSettled {
		headline = "Request " + string(n.Outcome)
	}
	m := slackMessage{Parse: "none"}
	m.Text = fmt.Sprintf("%s in %s: %s", headline,
		escapeForSlack(n.Session, maxPreviewBytes), escapeForSlack(cmp.Or(n.Command, n.Title, n.Permission), maxPreviewBytes))

	m.add(headline, fmt.Sprintf("%s in session %s", n.Permission, n.Session))
	if n.Title != n.Command {
		m.add("Title", n.Title)
	}
	m.add("Command", n.Command)
	m.add("Directory", n.Dir)
	m.add("Paths", strings.Join(n.Paths, ", "))
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels = append(labels, key+"="+n.Labels[key])
	}
	m.add("Labels", strings.Join(labels, ", "))
	m.add("Needs", n.WaitsFor)
	m.add("By", n.Actor)
	m.add("Reason", n.Reason)
	if n.URL != "" && len(n.URL) < maxSlackBytes {
		markup := "<" + slackEntities.Replace(n.URL) + "|Open in Turnstile>"
		m.Blocks = append(m.Blocks, slackBlock{"section", slackText{Type: "mrkdwn", Text: markup, Verbatim: true}})
	}
	return m
}

// add appends a named line, unless it has no text.
func (m *slackMessage) add(name, text string) {
	if text != "" {
		line := name + ": " + escapeForSlack(text, maxSlackBytes)
		m.Blocks = append(m.Blocks, slackBlock{"section", slackText{Type: "plain_text", Text: line, Emoji: new(false)}})
	}
}

var slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// escapeForSlack returns text as one line, so that it cannot pass for the next, without
// the characters that Slack reads as markup. Past a limit it is cut, and says so.
func escapeForSlack(text string, limit int) string {
	text = slackEntities.Replace(escape.Text(text))
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	text = text[:limit]
	if entity := strings.LastIndexByte(text, '&'); entity > strings.LastIndexByte(text, ';') {
		text = text[:entity]
	}
	return text + cutNotice
}
