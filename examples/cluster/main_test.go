package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRequestsCrossTheCluster(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	const want = `3 nodes are up
the host on node 1 asks "Run the tests"
the host on node 2 sees "Run the tests", and allows it
the host on node 1 is told: allowed by user:operator
node 3 is down
the host on node 1 asks "Deploy"
the host on node 2 sees "Deploy", and allows it
the host on node 1 is told: allowed by user:operator
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
