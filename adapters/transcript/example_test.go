package transcript_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

func ExampleImport() {
	host, err := turnstile.New(memlog.New())
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	const saved = `{"type":"mode_update","taskId":"t1","currentModeId":"plan"}`
	for range 2 {
		stats, err := transcript.Import(context.Background(), host, strings.NewReader(saved), transcript.Config{})
		fmt.Println(stats.Format, stats.Events, err)
	}
	// Output:
	// taskstream 2 <nil>
	// taskstream 0 <nil>
}
