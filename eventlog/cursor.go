package eventlog

import (
	"fmt"
	"strconv"
	"strings"
)

// Cursor is a place between two events of one log. The zero Cursor is the
// start of any log. Its text form is opaque, and safe in a URL or a header.
type Cursor struct {
	log      string
	position Position
	// read counts the events of the commit at position that lie before the
	// cursor, and is 0 when they all do.
	read int
}

// CursorAt returns the cursor that follows the whole commit at a position.
func CursorAt(log Log, position Position) Cursor {
	return Cursor{log: log.ID(), position: position}
}

// ParseCursor reads what [Cursor.String] wrote.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	if parts := strings.SplitN(text, ".", 3); len(parts) == 3 {
		position, _ := strconv.ParseUint(parts[0], 10, 63)
		read, _ := strconv.ParseUint(parts[1], 10, 31)
		c := Cursor{log: parts[2], position: Position(position), read: int(read)}
		if c.String() == text && (position > 0 || read == 0) {
			return c, nil
		}
	}
	return Cursor{}, fmt.Errorf("%w: %.80q is not a cursor", ErrInvalid, text)
}

func (c Cursor) String() string {
	if c.log == "" {
		return ""
	}
	return strconv.FormatUint(uint64(c.position), 10) + "." + strconv.Itoa(c.read) + "." + c.log
}

// Position returns the position of the newest commit that lies wholly before
// the cursor.
func (c Cursor) Position() Position {
	if c.read > 0 {
		return c.position - 1
	}
	return c.position
}

// Before reports whether c lies before other in the same log.
func (c Cursor) Before(other Cursor) bool {
	if c.Position() != other.Position() {
		return c.Position() < other.Position()
	}
	return c.read < other.read
}

// MarshalText returns the text form of the cursor.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the text form of a cursor.
func (c *Cursor) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCursor(string(text))
	return err
}

// Check reports whether the cursor belongs to log.
func (c Cursor) Check(log Log) error {
	if c.log != "" && c.log != log.ID() {
		return fmt.Errorf("%w: %.80q", ErrForeignCursor, c.String())
	}
	return nil
}
