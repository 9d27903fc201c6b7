package vip

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// Key is a secret that the members of a cluster share. It prints as a placeholder.
type Key struct{ secret *[]byte }

// NewKey makes a random 256-bit key.
func NewKey() Key {
	secret := make([]byte, 32)
	rand.Read(secret)
	return Key{&secret}
}

// ParseKeys reads base64 keys, one a line. Blank lines and lines that begin with # are skipped.
func ParseKeys(text []byte) ([]Key, error) {
	var keys []Key
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil {
			return nil, fmt.Errorf("line %d is not base64; make a key with `holdfast keygen`", i+1)
		}
		if n := len(secret); n != 16 && n != 24 && n != 32 {
			return nil, fmt.Errorf("line %d holds %d bytes, but a key has 16, 24 or 32; make one with `holdfast keygen`", i+1, n)
		}
		keys = append(keys, Key{&secret})
	}
	if len(keys) == 0 {
		return nil, errors.New("no key found; make one with `holdfast keygen`")
	}
	return keys, nil
}

// Encode returns the key as a line of a key file.
func (k Key) Encode() string { return base64.StdEncoding.EncodeToString(*k.secret) }

// String hides the key from logs.
func (Key) String() string { return "(key)" }

func secrets(keys []Key) (raw [][]byte) {
	for _, k := range keys {
		raw = append(raw, *k.secret)
	}
	return raw
}
