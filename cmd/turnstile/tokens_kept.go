package main

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// beforeAddress matches the scheme of a URL, with any credentials.
var beforeAddress = regexp.MustCompile(`^.*(@|://)`)

// generatedToken is the token of a site that was given none.
type generatedToken struct {
	secret string
	// path is where it is kept for the next start, if it is.
	path    string
	warning string
}

// keptToken returns the token that an earlier start generated for the same store and
// namespace, or a new one. A site serves even if it cannot keep that.
func keptToken(flags storeFlags, getenv func(string) string) generatedToken {
	var token generatedToken
	path, err := tokenPath(flags, getenv)
	if err == nil {
		token, err = keepToken(path)
	}
	if err != nil {
		warning := fmt.Sprintf("the generated token cannot be kept, and will change at the next start: %v; set %s", err, tokenVariable)
		return generatedToken{secret: rand.Text(), warning: warning}
	}
	return token
}

// tokenPath is in the store's directory, or for NATS in the user's data directory. Its name
// leaves out a password in a URL, which may change.
func tokenPath(flags storeFlags, getenv func(string) string) (path string, err error) {
	dir, store := flags.dir, []string{}
	if flags.nats != "" {
		dir, err = dataDir(runtime.GOOS, getenv)
		for server := range strings.SplitSeq(flags.nats, ",") {
			store = append(store, beforeAddress.ReplaceAllString(strings.TrimSpace(server), ""))
		}
		slices.Sort(store)
		store = append(store, flags.domain)
	}
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q", store, flags.namespace))
	return filepath.Join(dir, "tokens", fmt.Sprintf("%x", name[:8])), err
}

func keepToken(path string) (generatedToken, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return generatedToken{}, err
	}
	// Instances that start together must agree.
	lock := flock.New(filepath.Join(filepath.Dir(path), "lock"))
	if err := lock.Lock(); err != nil {
		return generatedToken{}, err
	}
	defer lock.Close()

	token := generatedToken{path: path}
	var err error
	if token.secret, err = readKept(path); err == nil {
		return token, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		token.warning = fmt.Sprintf("the generated token has been replaced: %v", err)
	}
	token.secret = rand.Text()
	return token, writePrivate(path, token.secret+"\n")
}

func readKept(path string) (string, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a plain file", path)
	case info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows":
		return "", fmt.Errorf("%s was open to other users", path)
	}
	data, err := os.ReadFile(path)
	secret := strings.TrimSpace(string(data))
	if err == nil && (len(secret) < weakTokenBytes || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' })) {
		err = fmt.Errorf("%s holds no token", path)
	}
	return secret, err
}

// writePrivate replaces a file with one that only its owner can read, whole or not at all.
func writePrivate(path, text string) error {
	file, err := os.CreateTemp(filepath.Dir(path), "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
