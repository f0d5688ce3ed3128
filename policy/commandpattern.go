package policy

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// commandPattern is an entry of a rule's commands.
type commandPattern struct {
	words []wildcard
	// stars are the words that are only a *.
	stars states
}

func parseCommandPattern(text string) (commandPattern, error) {
	var p commandPattern
	text = strings.TrimSpace(text)
	end := 0
	for node, err := range syntax.NewParser().WordsSeq(strings.NewReader(text)) {
		if err != nil {
			break
		}
		spelled := spell(node)
		if spelled.expands {
			return p, fmt.Errorf("%.80q has an expansion, which no command would match; put a * in its place", text)
		}
		if len(p.words) == maxSteps {
			return p, fmt.Errorf("%.80q has more than %d words; end it with a *", text, maxSteps)
		}
		p.add(splitAtStars(spelled))
		end = int(node.End().Offset())
	}
	if end != len(text) || strings.Contains(text, "\n") {
		return p, fmt.Errorf("%.80q is not the words of one command; give each command its own pattern, "+
			"close each quote, and quote any of | & ; < > ( ) #", text)
	}
	return p, nil
}

func (p *commandPattern) add(w wildcard) {
	if w.onlyStar() {
		p.stars |= state(len(p.words))
	}
	p.words = append(p.words, w)
}

// splitAtStars leaves a quoted star as it is.
func splitAtStars(s spelling) wildcard {
	var pieces wildcard
	start := 0
	for piece := range strings.SplitSeq(s.bare, "*") {
		pieces = append(pieces, s.text[start:start+len(piece)])
		start += len(piece) + len("*")
	}
	return pieces
}

// keys returns words that a command must have to match, as [keysOf] gives them.
func (p *commandPattern) keys() []string {
	var keys []string
	for i, w := range p.words {
		switch {
		case w.literal() && i == 0:
			keys = append(keys, programName(w[0]))
		case w.literal():
			keys = append(keys, w[0])
		}
	}
	return keys
}

func keysOf(command []word) []string {
	keys := make([]string, 0, len(command)+1)
	for _, w := range command {
		keys = append(keys, w.text)
	}
	return append(keys, programName(command[0].text))
}

// programName is what the spellings of a program have in common, also on file systems
// that ignore case.
func programName(name string) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(name), ".exe")
}

// allows reports whether the pattern matches word for word, whatever is not literal becomes.
func (p *commandPattern) allows(command []word) bool {
	end := len(p.words)
	known := literalPrefix(command)
	if len(known) < len(command) && !p.stars.has(end-1) || !p.spellsDirectory(command[0].text) {
		return false
	}
	at := state(0).skipping(p.stars)
	for _, w := range known {
		at = (at&p.stars | p.advance(at, w)).skipping(p.stars)
	}
	return at.has(end)
}

// spellsDirectory keeps a * in a program's name from leading to another directory.
func (p *commandPattern) spellsDirectory(program string) bool {
	first := p.words[0]
	if first.literal() || first.onlyStar() || !strings.Contains(program, "/") {
		return true
	}
	return strings.Contains(first[0], "/") && !slices.Contains(strings.Split(program, "/"), "..")
}

// advance returns the positions after those of at whose word is w.
func (p *commandPattern) advance(at states, w word) states {
	var next states
	for i := range (at &^ p.stars).before(len(p.words)) {
		if p.words[i].matches(w.text) {
			next |= state(i + 1)
		}
	}
	return next
}

// certainty says how a deny or ask rule takes a word that is not literal.
type certainty bool

const (
	surely   certainty = true  // as no word of its pattern
	possibly certainty = false // as any words
)

// catches reports whether the pattern of a deny or ask rule matches. Options, each with
// at most one value, may lie between its words.
func (p *commandPattern) catches(command []word, how certainty) bool {
	end := len(p.words)
	between := state(end) - 1
	at := state(0).skipping(p.stars)
	at = (at&p.stars | p.advanceByProgram(at, command[0])).skipping(p.stars)
	var afterOption states
	for _, w := range command[1:] {
		if at == 0 {
			return false
		}
		next := at&p.stars | afterOption
		afterOption = 0
		if w.isOption() {
			next |= at & between
		}
		if w.isOption() && !strings.Contains(w.text, "=") {
			afterOption = at & between
		}
		if !w.isUnknown() {
			next |= p.advance(at, w)
		}
		if how == possibly && !w.isLiteral() {
			next = at.onward()
			afterOption = next & between
		}
		at = next.skipping(p.stars)
	}
	return at.has(end)
}

// advanceByProgram is advance for the first word, of which the last part is enough.
func (p *commandPattern) advanceByProgram(at states, program word) states {
	if program.isUnknown() {
		return 0
	}
	name := programName(program.text)
	if first := p.words[0]; first.literal() && programName(first[0]) == name {
		return state(1)
	}
	return p.advance(at, program) | p.advance(at, word{text: name})
}
