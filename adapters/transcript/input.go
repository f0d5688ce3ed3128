package transcript

import (
	"context"
	"fmt"
	"io"
	"os"
)

// input is a file that can be read more than once. Its size is fixed, so every
// pass sees the same messages even if the file is still being written.
type input struct {
	content *io.SectionReader
	// read is how far the newest pass has come.
	read  int64
	spool *os.File
}

func openInput(ctx context.Context, r io.Reader) (*input, error) {
	if content, ok := section(r); ok {
		return &input{content: content}, nil
	}
	spool, err := os.CreateTemp("", "turnstile-import-*")
	if err != nil {
		return nil, fmt.Errorf("keep the input for a second pass: %w", err)
	}
	// Transcripts hold prompts. Where an open file can be removed, not even a kill
	// leaves the copy behind.
	_ = os.Remove(spool.Name())
	in := &input{spool: spool}
	size, err := io.Copy(spool, untilDone{ctx, r})
	if err != nil {
		in.close()
		return nil, err
	}
	in.content = io.NewSectionReader(spool, 0, size)
	return in, nil
}

// section returns the rest of r, unless r is a stream.
func section(r io.Reader) (*io.SectionReader, bool) {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return nil, false
		}
	}
	file, ok := r.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil, false
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, false
	}
	end, err := file.Seek(0, io.SeekEnd)
	return io.NewSectionReader(file, start, end-start), err == nil
}

func (in *input) fromStart() io.Reader {
	in.read = 0
	return in
}

func (in *input) Read(p []byte) (int, error) {
	n, err := in.content.ReadAt(p, in.read)
	in.read += int64(n)
	return n, err
}

func (in *input) close() {
	if in.spool != nil {
		_ = in.spool.Close()
		_ = os.Remove(in.spool.Name())
	}
}

// untilDone stops reading when a context ends.
type untilDone struct {
	ctx context.Context
	io.Reader
}

func (r untilDone) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
