package check

import "strings"

// Secret is in each session that is to be erased, and Spared once in each other.
const (
	Secret = "text-to-erase"
	Spared = "text-to-keep"
)

// Erasures is what could be read after many interrupted prunes and a whole one.
type Erasures struct {
	// Doomed sessions were closed before that prune, and Kept ones never.
	Doomed, Kept []string
	// Commits counts those of each doomed session.
	Commits map[string]int
	Exports []string
	// Problems are those that Verify found.
	Problems []string
}

func (c *checker) checkErasures() {
	for _, session := range c.Erasures.Doomed {
		if commits := c.Erasures.Commits[session]; commits != 1 {
			c.violate(ErasuresFinish, "%s has %d commits, not just its tombstone", session, commits)
		} else {
			c.Counts[Erased]++
		}
	}
	for _, problem := range c.Erasures.Problems {
		c.violate(ErasuresFinish, "verify found %s", problem)
	}
	for i, export := range c.Erasures.Exports {
		if found := strings.Count(export, Secret); found > 0 {
			c.violate(ErasedStaysErased, "export %d has erased text %d times", i, found)
		}
		if kept := strings.Count(export, Spared); kept != len(c.Erasures.Kept) {
			c.violate(NothingLost, "export %d has the text of %d of the %d sessions that were never closed", i, kept, len(c.Erasures.Kept))
		}
	}
}
