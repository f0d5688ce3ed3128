package escape_test

import (
	"strings"
	"testing"
	"unicode"

	"github.com/turnstile/turnstile/internal/escape"
)

func TestNoUnseenCharacterHidesInACommand(t *testing.T) {
	for r := rune(0); r <= unicode.MaxRune; r++ {
		unseen := unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
		if unseen && r != ' ' && strings.ContainsRune(escape.Text("rm"+string(r)+"x"), r) {
			t.Errorf("%U is left as it is", r)
		}
	}
	for text, want := range map[string]string{
		"\u3164":              `\u3164`,
		"é\u034f":             `é\u034f`,
		"a\u2800b":            `a\u2800b`,
		"echo é\u00a0#; make": `echo é\u00a0#; make`,
		"é\u200d\u200d":       "é\u200d" + `\u200d`,
		"é\ufe00\ufe01\u200d": "é\ufe00" + `\ufe01\u200d`,
	} {
		if got := escape.Text(text); got != want {
			t.Errorf("%+q gives %+q, want %+q", text, got, want)
		}
	}
}

func TestEmojiAndScriptsKeepWhatTheyNeed(t *testing.T) {
	for _, text := range []string{"👩\u200d💻", "\u2764\ufe0f\u200d🔥", "1\ufe0f\u20e3", "نامه\u200cها", "葛\U000e0100", "会议\u3000记录", "e\u0301"} {
		if got := escape.Text(text); got != text {
			t.Errorf("%+q gives %+q", text, got)
		}
	}
}
