package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestShowPrintsTheChangeOfALargeFileAndACallsDirectory(t *testing.T) {
	filler := strings.Repeat(`unchanged\n`, 3400)
	traffic := fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}
{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}
{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"tool_call","toolCallId":"c","rawInput":{"workdir":"/elsewhere"},`+
		`"content":[{"type":"diff","path":"/a","oldText":"%[1]sold\n","newText":"%[1]snew\n","_meta":{"kind":"modify"}}]}}}
{"jsonrpc":"2.0","id":2,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c","title":"edit","rawInput":{"a":1}},`+
		`"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}
`, filler)
	sh := newShell(t)
	sh.pipe(traffic, "import", "-").exits(exitDone)
	sh.ok("show", "s").prints(`"oldStart":3398`, `"-old\n","+new\n"`, "/elsewhere")
	sh.ok("pending").prints("DIR", "/elsewhere")
	sh.ok("log", "s", "--format", "taskstream").prints(`"dir":"/elsewhere"`)
}
