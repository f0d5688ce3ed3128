package taskstream

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// ParseActivity finds what a sub-agent did in the result of a tool. The result
// must be JSON with some text in its content, and either the tool is Agent or
// Task, or the JSON has an agentId or an agentType.
func ParseActivity(tool, result string) (fsm.ReportActivity, bool) {
	if !strings.HasPrefix(strings.TrimSpace(result), "{") || !json.Valid([]byte(result)) {
		return fsm.ReportActivity{}, false
	}
	object := gjson.Parse(result)
	if tool != "Agent" && tool != "Task" && object.Get("agentId").String() == "" && object.Get("agentType").String() == "" {
		return fsm.ReportActivity{}, false
	}
	return activityOf(object)
}

func activityOf(object gjson.Result) (fsm.ReportActivity, bool) {
	content := object.Get("content")
	text := content.Str
	if content.IsArray() {
		var texts []string
		for _, item := range content.Array() {
			if text := item.Get("text").Str; text != "" {
				texts = append(texts, text)
			}
		}
		text = strings.Join(texts, "\n")
	}
	if strings.TrimSpace(text) == "" {
		return fsm.ReportActivity{}, false
	}
	// The clones keep a large result from living as long as its activity.
	return fsm.ReportActivity{Content: strings.Clone(text), Thought: rawjson.Text(object.Get("thought"))}, true
}
