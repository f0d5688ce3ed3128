package policy

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readJSON returns valid JSON as YAML's nodes. The YAML parser refuses some JSON, such
// as a leading tab or an escaped surrogate pair.
func readJSON(text string) *yaml.Node {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	line, counted := 1, int64(0)
	for {
		token, err := decoder.Token()
		if err != nil {
			return document.Content[0]
		}
		line += strings.Count(text[counted:decoder.InputOffset()], "\n")
		counted = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := jsonNode(token)
		node.Line = line
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	if text, ok := token.(string); ok {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}
