package main

import (
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// logFlags say what goes to stderr, and how. The zero value is the default.
type logFlags struct {
	level  logLevel
	format logFormat
}

func (f *logFlags) register(set *pflag.FlagSet) {
	set.Var(&f.level, "log-level", "log from `LEVEL` up: debug, info, warn (the default) or error")
	fromVariable(set.Lookup("log-level"), "TURNSTILE_LOG_LEVEL")
	set.Var(&f.format, "log-format", "log in `FORMAT`: text (the default) or json")
	fromVariable(set.Lookup("log-format"), "TURNSTILE_LOG_FORMAT")
}

// logger reports the trouble of a long-running command on stderr.
func (a *app) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: a.logs.level}
	if a.logs.format == logJSON {
		return slog.New(slog.NewJSONHandler(escapingJSON{a.stderr}, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// escapingJSON takes whole lines of JSON, in which slog leaves invisible characters as they are.
type escapingJSON struct{ to io.Writer }

func (w escapingJSON) Write(line []byte) (int, error) {
	if _, err := w.to.Write(escapeJSONForTerminal(line)); err != nil {
		return 0, err
	}
	return len(line), nil
}

type logLevel string

func (l logLevel) Level() slog.Level {
	switch l {
	case "debug":
		return slog.LevelDebug
	case "info":
		return slog.LevelInfo
	case "error":
		return slog.LevelError
	}
	return slog.LevelWarn
}

func (l *logLevel) Set(text string) error {
	text = strings.ToLower(text)
	if !slices.Contains([]string{"debug", "info", "warn", "error"}, text) {
		return errors.New("choose debug, info, warn or error")
	}
	*l = logLevel(text)
	return nil
}

func (l logLevel) String() string { return string(l) }
func (logLevel) Type() string     { return "string" }

type logFormat string

const (
	logText logFormat = "text"
	logJSON logFormat = "json"
)

func (f *logFormat) Set(text string) error {
	format := logFormat(strings.ToLower(text))
	if format != logText && format != logJSON {
		return errors.New("choose text or json")
	}
	*f = format
	return nil
}

func (f logFormat) String() string { return string(f) }
func (logFormat) Type() string     { return "string" }
