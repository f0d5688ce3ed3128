package main

import (
	"fmt"
	"io"
	"time"

	"github.com/turnstile/turnstile"
)

// A terminal has one line that is redrawn; anything else gets a line now and then.
const (
	progressDelay   = time.Second
	terminalRefresh = 200 * time.Millisecond
	fileRefresh     = 5 * time.Second
)

// meter shows on stderr how far a long command has come. A short one shows nothing.
type meter struct {
	w        io.Writer
	terminal bool
	next     time.Time
	drawn    int
}

func (a *app) meter() *meter {
	return &meter{w: a.stderr, terminal: isTerminal(a.stderr), next: time.Now().Add(progressDelay)}
}

func (m *meter) show(format string, args ...any) {
	switch now := time.Now(); {
	case now.Before(m.next):
	case m.terminal:
		text := fmt.Sprintf(format, args...)
		m.next, m.drawn = now.Add(terminalRefresh), max(m.drawn, len(text))
		_, _ = fmt.Fprintf(m.w, "\r%-*s", m.drawn, text)
	default:
		m.next = now.Add(fileRefresh)
		_, _ = fmt.Fprintf(m.w, format+"\n", args...)
	}
}

// scanning shows the progress of a pass over the log.
func (m *meter) scanning(doing string) turnstile.ScanOption {
	return turnstile.OnProgress(func(p turnstile.Progress) { m.show("%s: %d events", doing, p.Events) })
}

// clear makes room for the result.
func (m *meter) clear() {
	if m.drawn > 0 {
		_, _ = fmt.Fprintf(m.w, "\r%*s\r", m.drawn, "")
	}
}
