package acp

import "testing"

func TestTheKindOfAnUpdateDoesNotDependOnTheLineBefore(t *testing.T) {
	lines := []string{
		`{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":"a"}}}`,
		`{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":"b"}}}`,
		`{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call"}}}`,
		`{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call_update"}}}`,
		`{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call`,
		`{"method":"session/update","params":{"update":{"sessionUpdate":7}}}`,
		`{"method":"session/update","params":{}}`,
		`{"params":{"update":{"sessionUpdate":"agent_message_chunk"}},"method":"session/update"}`,
		`{"params":{"update":{"sessionUpdate":"agent_message_chunk"}},"method":"session/request_permission"}`,
		`[{"method":"session/update"}]`,
	}
	for _, before := range lines {
		for _, line := range lines {
			var fresh, used updateKinds
			used.of([]byte(before))
			want, wantUpdate := fresh.of([]byte(line))
			if got, isUpdate := used.of([]byte(line)); got != want || isUpdate != wantUpdate {
				t.Errorf("after %s\n%s is %q, %v; by itself it is %q, %v", before, line, got, isUpdate, want, wantUpdate)
			}
		}
	}
}
