// Command bench measures Turnstile through its public API beside baselines that
// store the same bytes as durably. The two sides of a row take turns within one
// run, so that a ratio holds on a machine whose speed drifts.
//
//	go run -C bench . [-json] [-only NAME] [-cpuprofile FILE]
//
// A missed target is reported, and is not a failure. docs/performance.md has
// the method of each row.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if os.Getenv(roleVariable) != "" {
		err = playRole(ctx, os.Args[1:])
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &bench{scale: fullScale(), progress: stderr}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	asJSON := flags.Bool("json", false, `print [{"name", "ratio"}] on stdout, and the table on stderr`)
	only := flags.String("only", "", "run only the row `NAME`, or several with commas between them")
	small := flags.Bool("small", false, "run at a scale that shows that the rows work, and says nothing of speed")
	parent := flags.String("dir", "", "keep the stores under `DIR`, which must be on a real disk (default the temporary directory)")
	flags.IntVar(&b.rounds, "rounds", b.rounds, "how many turns each side takes, in the rows that do not go through a whole fleet")
	flags.DurationVar(&b.turn, "turn", b.turn, "how long a turn lasts, where it is not a fixed job")
	flags.StringVar(&b.profile, "cpuprofile", "", "write a CPU profile of this process during Turnstile's last turn to `FILE`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; name a row with -only", flags.Arg(0))
	}
	if b.rounds < 1 || b.turn <= 0 {
		return errors.New("-rounds and -turn must be positive")
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	if *small {
		b.scale = smallScale()
	}
	if b.dir, err = os.MkdirTemp(*parent, "turnstile-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()

	results, err := b.runAll(ctx, chosen)
	if !*asJSON {
		return errors.Join(err, printTable(stdout, results))
	}
	return errors.Join(err, printTable(stderr, results), printJSON(stdout, results))
}

func choose(names string) ([]row, error) {
	all := rows()
	if names == "" {
		return all, nil
	}
	var chosen []row
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(r row) bool { return r.name == name })
		if i < 0 {
			var known []string
			for _, r := range all {
				known = append(known, r.name)
			}
			return nil, fmt.Errorf("there is no row %q; choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// ratio is a row as -json prints it.
type ratio struct {
	Name  string  `json:"name"`
	Ratio float64 `json:"ratio"`
}

func printJSON(w io.Writer, results []result) error {
	ratios := []ratio{}
	for _, r := range results {
		if r.err == nil {
			ratios = append(ratios, ratio{r.name, r.ratio()})
		}
	}
	return json.NewEncoder(w).Encode(ratios)
}
