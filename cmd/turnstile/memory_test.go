package main

import "testing"

func TestTheMemoryLimitAlwaysLeavesRoomAndSparesALargeHeap(t *testing.T) {
	const aim = 100
	for live := range int64(1000) {
		limit := memoryLimit(aim, live)
		if limit < live+aim/5 || live <= 80 && limit != aim || live >= 140 && limit < 2*live {
			t.Fatalf("with %d in use the limit is %d", live, limit)
		}
	}
}
