package main

import (
	"math"
	"strconv"
	"strings"
)

// size is a number of bytes that may be given with a unit.
type size struct {
	bytes int64
	text  string
}

// units are those of a NATS server's settings, in which an account's limit is written.
var units = map[string]int64{
	"": 1, "b": 1,
	"k": 1e3, "kb": 1 << 10, "kib": 1 << 10,
	"m": 1e6, "mb": 1 << 20, "mib": 1 << 20,
	"g": 1e9, "gb": 1 << 30, "gib": 1 << 30,
	"t": 1e12, "tb": 1 << 40, "tib": 1 << 40,
}

func (s *size) String() string { return s.text }
func (*size) Type() string     { return "SIZE" }

func (s *size) Set(text string) error {
	digits := strings.TrimRight(text, "bBkKmMgGtTiI ")
	unit, known := units[strings.ToLower(strings.TrimSpace(text[len(digits):]))]
	number, err := strconv.ParseFloat(digits, 64)
	bytes := number * float64(unit)
	if fits := bytes >= 1 && bytes < math.MaxInt64; err != nil || !known || !fits {
		return usagef("give a size such as 500MiB or 10GiB")
	}
	*s = size{int64(bytes), text}
	return nil
}
