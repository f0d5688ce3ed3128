package rawjson_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
)

func TestAnEditLeavesOtherFieldsAsTheyAreSpelt(t *testing.T) {
	got := rawjson.With(`{"n":1234567890123456789, "s":"\u0041","mode":"wide"}`, "mode", `"ask"`)
	if want := `{"n":1234567890123456789, "s":"\u0041","mode":"ask"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARepeatedFieldIsRemovedWhole(t *testing.T) {
	if got := rawjson.Without(`{"allow":[1],"keep":2,"allow":[3]}`, "allow"); got != `{"keep":2}` {
		t.Errorf("got %s", got)
	}
}

func TestIDsAreEqualByValueAndType(t *testing.T) {
	key := func(id string) string { return rawjson.IDKey(gjson.Parse(id)) }
	if key(`1`) != key(`1.0`) || key(`"a"`) != key(`"\u0061"`) {
		t.Error("two spellings of one id differ")
	}
	if key(`1`) == key(`"1"`) || key(`9007199254740992`) == key(`9007199254740993`) {
		t.Error("two ids are taken for one")
	}
}

func TestAReplyWithANullErrorSucceeded(t *testing.T) {
	m := rawjson.ParseRPC(`{"id":0,"error":null,"result":{}}`)
	if !m.IsReply() || m.IsRequest() || m.IsError() {
		t.Errorf("misread %+v", m)
	}
}
