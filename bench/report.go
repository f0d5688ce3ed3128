package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
)

// result is a row that has run.
type result struct {
	row
	samples
	err error
}

// ratios has one for each round, whose two turns ran under the same conditions.
func (s samples) ratios() []float64 {
	ratios := make([]float64, len(s.turnstile))
	for i := range ratios {
		ratios[i] = s.turnstile[i] / s.baseline[i]
	}
	return ratios
}

func (s samples) ratio() float64 { return median(s.ratios()) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r result) verdict() string {
	switch {
	case errors.Is(r.err, errNoPostgres):
		return "skipped"
	case r.err != nil:
		return "FAILED"
	case r.target.metBy(r.ratio()):
		return "met"
	}
	return "MISSED"
}

func (r result) summary() string {
	if r.err != nil {
		return fmt.Sprintf("%s: %v", r.verdict(), r.err)
	}
	return figure(r.ratio())
}

func printTable(w io.Writer, results []result) error {
	fmt.Fprintf(w, "\n%s, %s/%s, %d CPUs; median (lowest–highest) of the rounds\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tUNIT\tTURNSTILE\tBASELINE\tRATIO\tTARGET\tRESULT")
	for _, r := range results {
		figures := "\t\t"
		if r.err == nil {
			figures = spread(r.turnstile) + "\t" + spread(r.baseline) + "\t" + spread(r.ratios())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.name, r.unit, figures, r.target, r.verdict())
	}
	return table.Flush()
}

func spread(values []float64) string {
	if len(values) == 1 {
		return figure(values[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(median(values)), figure(slices.Min(values)), figure(slices.Max(values)))
}

func figure(value float64) string {
	switch {
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 0.2:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.3f", value)
}
