package acp

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"
)

// maxUpdateStart bounds what is kept of an update, to know the next one by.
const maxUpdateStart = 1 << 10

// isChatter picks out the updates that make up most of the traffic and mean
// nothing for the state, without reading the rest of them.
func (u *updateKinds) isChatter(data []byte, announcement string) bool {
	kind, isUpdate := u.of(data)
	if !isUpdate {
		return false
	}
	if kind == updateChat && announcement != "" {
		return !strings.HasPrefix(gjson.GetBytes(data, "params.update.content.text").Str, announcement)
	}
	return !matters(kind)
}

// updateKinds tells the kind of each update. The chunks of a stream all begin
// alike, so it keeps the bytes that decided the last one, and compares those.
type updateKinds struct {
	start []byte
	kind  string
}

func (u *updateKinds) of(data []byte) (kind string, isUpdate bool) {
	if u.kind != "" && bytes.HasPrefix(data, u.start) {
		return u.kind, true
	}
	if data[0] != '{' {
		return "", false
	}
	method := gjson.GetBytes(data, "method")
	if method.Str != methodUpdate {
		return "", false
	}
	update := gjson.GetBytes(data, "params.update.sessionUpdate")
	if end := max(method.Index+len(method.Raw), update.Index+len(update.Raw)); update.Index > 0 && end <= maxUpdateStart {
		u.start, u.kind = append(u.start[:0], data[:end]...), update.Str
	}
	return update.Str, true
}
