package hunks_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/hunks"
	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/testkit"
)

type texts struct{ old, new string }

func content(files ...texts) json.RawMessage {
	var items []map[string]string
	for i, f := range files {
		items = append(items, map[string]string{"type": "diff", "path": fmt.Sprint("f", i), "oldText": f.old, "newText": f.new})
	}
	return testkit.Must(plainjson.Marshal(items))
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

// shorten also checks what must hold of every result.
func shorten(t *testing.T, files ...texts) []hunks.Item {
	t.Helper()
	whole := content(files...)
	stored := hunks.Shorten(whole, whole)
	var items []hunks.Item
	if err := json.Unmarshal(stored, &items); err != nil || len(items) != len(files) || len(stored) > fsm.MaxTextBytes {
		t.Fatalf("%d files became %d items in %d bytes: %v", len(files), len(items), len(stored), err)
	}
	for i, item := range items {
		checkLines(t, item, files[i])
		if item.Omitted == 0 && apply(item, files[i].old) != files[i].new {
			t.Fatalf("the hunks of file %d do not give its new text", i)
		}
	}
	return items
}

// checkLines checks the counts, and that each line is in its text where its hunk says.
func checkLines(t *testing.T, item hunks.Item, f texts) {
	t.Helper()
	oldLines, newLines := slices.Collect(strings.Lines(f.old)), slices.Collect(strings.Lines(f.new))
	shown, a, b := 0, 0, 0
	for i, hunk := range item.Hunks {
		if hunk.OldStart <= a || hunk.NewStart <= b || i > 0 && hunk.OldStart == a+1 && hunk.NewStart == b+1 {
			t.Fatalf("hunk %d overlaps or touches the one before", i)
		}
		a, b = hunk.OldStart-1, hunk.NewStart-1
		for _, line := range hunk.Lines {
			if line[0] != '+' && oldLines[a] != line[1:] || line[0] != '-' && newLines[b] != line[1:] {
				t.Fatalf("%.80q is not at old line %d and new line %d", line, a+1, b+1)
			}
			switch line[0] {
			case '-':
				a, shown = a+1, shown+1
			case '+':
				b, shown = b+1, shown+1
			default:
				a, b = a+1, b+1
			}
		}
	}
	testkit.Same(t, []int{item.OldLines, item.NewLines, item.Added - item.Removed, item.Added + item.Removed},
		[]int{len(oldLines), len(newLines), len(newLines) - len(oldLines), shown + item.Omitted})
}

func apply(item hunks.Item, old string) string {
	lines, at := slices.Collect(strings.Lines(old)), 0
	var out []string
	for _, hunk := range item.Hunks {
		out = append(out, lines[at:hunk.OldStart-1]...)
		at = hunk.OldStart - 1
		for _, line := range hunk.Lines {
			if line[0] != '+' {
				at++
			}
			if line[0] != '-' {
				out = append(out, line[1:])
			}
		}
	}
	return strings.Join(append(out, lines[at:]...), "")
}

func shown(item hunks.Item, mark byte) (count int) {
	for _, hunk := range item.Hunks {
		for _, line := range hunk.Lines {
			if line[0] == mark {
				count++
			}
		}
	}
	return count
}

func TestTheStoredForm(t *testing.T) {
	long, ten := strings.Repeat("x", fsm.MaxTextBytes)+"\n", numbered("%d\n", 10)
	for name, c := range map[string]struct {
		texts
		want string
	}{
		"one line": {texts{ten, strings.Replace(ten, "5\n", "five\n", 1)},
			`10,"newLines":10,"added":1,"removed":1,"hunks":[{"oldStart":2,"newStart":2,"lines":[" 2\n"," 3\n"," 4\n","-5\n","+five\n"," 6\n"," 7\n"," 8\n"]}]`},
		"two places": {texts{ten, "0\n" + ten + "11\n"},
			`10,"newLines":12,"added":2,"removed":0,"hunks":[{"oldStart":1,"newStart":1,"lines":["+0\n"," 1\n"," 2\n"," 3\n"]},` +
				`{"oldStart":8,"newStart":9,"lines":[" 8\n"," 9\n"," 10\n","+11\n"]}]`},
		"a line ending": {texts{"a\r\n", "a\n"}, `1,"newLines":1,"added":1,"removed":1,"hunks":[{"oldStart":1,"newStart":1,"lines":["-a\r\n","+a\n"]}]`},
		"the last one":  {texts{"a\n", "a"}, `1,"newLines":1,"added":1,"removed":1,"hunks":[{"oldStart":1,"newStart":1,"lines":["-a\n","+a"]}]`},
		"a new file":    {texts{"", "<a>\n"}, `0,"newLines":1,"added":1,"removed":0,"hunks":[{"oldStart":1,"newStart":1,"lines":["+<a>\n"]}]`},
		"no change":     {texts{ten, ten}, `10,"newLines":10,"added":0,"removed":0,"hunks":[]`},
		"a huge line":   {texts{long, "y" + long}, `1,"newLines":1,"added":1,"removed":1,"hunks":[],"omitted":2`},
		"huge context": {texts{"1\n" + long + "3\na\n" + long + "b\n", "1\n" + long + "3\nA\n" + long + "B\n"},
			`6,"newLines":6,"added":2,"removed":2,"hunks":[{"oldStart":3,"newStart":3,"lines":[" 3\n","-a\n","+A\n"]},{"oldStart":6,"newStart":6,"lines":["-b\n","+B\n"]}]`},
		"a huge line among others": {texts{"", "a\n" + long + "b\n"},
			`0,"newLines":3,"added":3,"removed":0,"hunks":[{"oldStart":1,"newStart":1,"lines":["+a\n"]},{"oldStart":1,"newStart":3,"lines":["+b\n"]}],"omitted":1`},
	} {
		t.Run(name, func(t *testing.T) {
			whole := content(c.texts)
			testkit.Same(t, string(hunks.Shorten(whole, whole)), `[{"type":"hunks","path":"f0","oldLines":`+c.want+`}]`)
		})
	}
}

func TestOtherItemsKeepTheirPlaces(t *testing.T) {
	const others = `{"type":"content","n":1234567890123456789},7,{"type":"diff","path":"a","newText":"","changes":[]},{"type":"diff","path":"a","NewText":""}`
	whole := []byte(`[` + others + `,{"type":"diff","path":"b","oldText":null,"newText":"x","newText":"","_meta":{}},"last"]`)
	testkit.Same(t, string(hunks.Shorten(whole, whole)),
		`[`+others+`,{"type":"hunks","path":"b","oldLines":0,"newLines":0,"added":0,"removed":0,"hunks":[]},"last"]`)
}

func TestWhatCannotFitIsLeftToThePreview(t *testing.T) {
	long := strings.Repeat("x", fsm.MaxTextBytes)
	for name, whole := range map[string][]byte{
		"no list":        []byte(`{"type":"diff","path":"a","newText":"b"}`),
		"another item":   []byte(`[{"type":"diff","path":"a","newText":"b"},"` + long + `"]`),
		"a path":         []byte(`[{"type":"diff","path":"` + long + `","newText":"b"}]`),
		"too many files": content(slices.Repeat([]texts{{"a", "b"}}, 5000)...),
	} {
		if stored := hunks.Shorten(whole, whole); stored != nil {
			t.Errorf("%s: stored %.80s", name, stored)
		}
	}
}

func TestContextGivesWayToChangedLines(t *testing.T) {
	wide := strings.Repeat("x", 40<<10) + "\n"
	item := shorten(t, texts{wide + "a\n", wide + "y" + wide})[0]
	testkit.Same(t, []int{item.Omitted, shown(item, ' ')}, []int{0, 0})
}

func TestFilesShareTheRoom(t *testing.T) {
	large := texts{"", numbered("line %05d\n", 20_000)}
	items := shorten(t, large, texts{"a\n", "b\n"}, large, texts{"", strings.Repeat("x", 40<<10)})
	testkit.Same(t, items[1].Omitted, 0)
	first, second := shown(items[0], '+'), shown(items[2], '+')
	if min(first, second) < 1300 || first+second < 4000 {
		t.Errorf("the large files have %d and %d lines", first, second)
	}
	for _, item := range shorten(t, slices.Repeat([]texts{{"", numbered("%d\n", 200)}}, 300)...) {
		if shown(item, '+') == 0 {
			t.Fatalf("%s has no line", item.Path)
		}
	}
}

func TestARewriteShowsBothSides(t *testing.T) {
	item := shorten(t, texts{numbered("line %05d\r\n", 20_000), numbered("line %05d\n", 20_000)})[0]
	if removed, added := shown(item, '-'), shown(item, '+'); min(removed, added) < 1500 {
		t.Errorf("it shows %d removed and %d added lines", removed, added)
	}
}

func TestManyChangesAreStillToldApart(t *testing.T) {
	old := numbered("func f%d() {\n\treturn\n}\n\n", 2000)
	renamed := shorten(t, texts{old, strings.ReplaceAll(old, "0() {", "0(x) {")})[0]
	testkit.Same(t, []int{renamed.Added, renamed.Removed, renamed.Omitted, shown(renamed, ' ')}, []int{200, 200, 0, 1200})
	block := numbered("func g%d() {\n\treturn\n}\n\n", 100)
	moved := shorten(t, texts{block + old, old + block})[0]
	testkit.Same(t, []int{moved.Added, moved.Removed, moved.Omitted}, []int{400, 400, 0})
}

func TestAChangeThatCannotBeSeenIsCounted(t *testing.T) {
	counts := func(whole, redacted []byte) []int {
		var items []hunks.Item
		testkit.Same(t, json.Unmarshal(hunks.Shorten(whole, redacted), &items), nil)
		return []int{items[0].Added, items[0].Removed, items[0].Omitted}
	}
	testkit.Same(t, counts(content(texts{"key 1\n", "key 2\n"}), content(texts{"key *\n", "key *\n"})), []int{1, 1, 2})
	testkit.Same(t, counts(content(texts{"key 1\na\n", "key 2\nb\n"}), content(texts{"key *\na\n", "key *\nb\n"})), []int{2, 2, 2})
	testkit.Same(t, counts(content(texts{"key 1\na\n", "key 1\nb\n"}), content(texts{"key *\na\n", "key *\nb\n"})), []int{1, 1, 0})
	notUTF8 := []byte(`[{"type":"diff","path":"a","oldText":"\ud800","newText":"\ud801"}]`)
	testkit.Same(t, counts(notUTF8, notUTF8), []int{1, 1, 2})
}

func TestTooManyLinesToCompareCountAsReplaced(t *testing.T) {
	middle := strings.Repeat("\n", 300_000)
	testkit.Same(t, shorten(t, texts{"a" + middle + "a", "b" + middle + "b"})[0].Added, 300_001)
	testkit.Same(t, shorten(t, texts{middle + "a" + middle, middle + "b" + middle})[0].Added, 1)
}

func TestHunksAreTrueToAnyTexts(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			files := make([]texts, 1+random.IntN(3))
			for i := range files {
				files[i] = randomTexts(random)
			}
			shorten(t, files...)
			whole := content(files...)
			testkit.Same(t, string(hunks.Shorten(whole, whole)), string(hunks.Shorten(whole, whole)))
		})
	}
}

func randomTexts(random *rand.Rand) texts {
	pick := func(values ...int) int { return values[random.IntN(len(values))] }
	distinct, rarity, width := pick(2, 20, 1e6), pick(1, 3, 10, 200), pick(0, 0, 10, 60)
	line := func() string {
		text := fmt.Sprint(random.IntN(distinct)) + strings.Repeat("x", width)
		if random.IntN(2000) == 0 {
			text = strings.Repeat(text, 50_000/len(text))
		}
		return text + []string{"\n", "\n", "\n", "\r\n", "\"\\\x01\b\u2028é<\n"}[random.IntN(5)]
	}
	var before, after strings.Builder
	for range pick(0, 1, 8, 100, 1500) {
		kept := line()
		switch random.IntN(3 * rarity) {
		case 0:
			before.WriteString(kept)
		case 1:
			after.WriteString(kept)
		default:
			before.WriteString(kept)
			after.WriteString(kept)
		}
	}
	return texts{before.String() + strings.Repeat("end", pick(0, 1)), after.String() + strings.Repeat("end", pick(0, 1))}
}
