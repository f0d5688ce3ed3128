package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnstile/turnstile/fsm"
)

// maxExpandedBytes limits a document in which each alias counts as what it stands for.
const maxExpandedBytes = 4 * MaxFileBytes

// decode returns a file as UTF-8 without a byte order mark.
func decode(file []byte) (string, error) {
	if len(file) <= MaxFileBytes {
		decoded, _, err := transform.Bytes(textunicode.BOMOverride(encoding.Nop.NewDecoder()), file)
		if err != nil {
			return "", invalid(1, "%v; save the file as UTF-8", err)
		}
		file = decoded
	}
	if len(file) > MaxFileBytes {
		text := fmt.Sprintf("the file has more than %d KiB; join rules, or shorten comments", MaxFileBytes>>10)
		return "", &fileError{text, fsm.ErrTooLarge}
	}
	text := strings.TrimLeft(string(file), "\uFEFF")
	return text, checkCharacters(text)
}

// checkCharacters names the line, which the YAML parser does not do for these errors.
func checkCharacters(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return invalid(number, "this is not UTF-8; save the file as UTF-8")
		}
		for _, r := range line {
			if unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) {
				return invalid(number, "there is a control character, %U; remove it", r)
			}
		}
	}
	return nil
}

// readDocument returns the root of a text's only document, with its aliases resolved.
func readDocument(text string) (*yaml.Node, error) {
	if json.Valid([]byte(text)) {
		return readJSON(text), nil
	}
	var document, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		// More likely an accident than a wish to drop every rule.
		return nil, invalid(1, `the file is empty; for a policy without rules, write "rules: []"`)
	}
	for err == nil {
		err = decoder.Decode(&next)
		if err == nil && !isNull(next.Content[0]) {
			return nil, invalid(next.Line, `a second document starts here; remove the "---" and join the two`)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, syntaxError(text, err)
	}
	err = resolveAliases(&document)
	return document.Content[0], err
}

var (
	yamlError    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxError rewords an error of the YAML parser, which has its line only as text,
// and none on the first line or for an alias.
func syntaxError(text string, err error) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	problem := match[2]
	if alias := unknownAlias.FindStringSubmatch(problem); alias != nil {
		before, _, _ := strings.Cut(text, "*"+alias[1])
		line = 1 + strings.Count(before, "\n")
	}
	return invalid(max(line, 1), "%.200s; indent with spaces, close each bracket, and put patterns in single quotes", problem)
}

// resolveAliases puts in place of each alias what it stands for. A node's size is taken
// from the room each time that it is met, which also ends an alias that holds itself.
func resolveAliases(root *yaml.Node) error {
	room := maxExpandedBytes
	for stack := []*yaml.Node{root}; len(stack) > 0; {
		node := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		room -= len(node.Value) + len(node.Content)
		if room < 0 {
			return tooLarge(node.Line, "aliases make the file larger than %d KiB; use fewer", maxExpandedBytes>>10)
		}
		for i, child := range node.Content {
			if child.Kind == yaml.AliasNode {
				node.Content[i] = child.Alias
			}
		}
		stack = append(stack, node.Content...)
	}
	return nil
}
