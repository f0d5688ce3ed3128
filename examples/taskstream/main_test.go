package main

import (
	"context"
	"fmt"
)

func Example() {
	if err := run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// In plan mode, policy denies a command:
	// {"type":"permission_response","taskId":"t1","traceId":"tr1","requestId":"r1","optionId":"deny","response":{"decision":"deny"}}
	// {"type":"tool_call_update","taskId":"t1","traceId":"tr1","status":"failed","error":"permission denied"}
	// The operator asks for another mode:
	// {"type":"mode_update","taskId":"t1","traceId":"628b49d96dcde97a430dd4f597705899","currentModeId":"auto_edit","availableModes":[{"id":"plan","name":"Plan"},{"id":"auto_edit","name":"Edit"}]}
	// Now a command is asked, and the operator allows it:
	// {"type":"permission_response","taskId":"t1","traceId":"tr2","requestId":"r2","optionId":"allowOnce","response":{"decision":"allow"}}
}
