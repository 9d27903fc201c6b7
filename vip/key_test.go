package vip

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseKeys(t *testing.T) {
	first, second := NewKey().Encode(), NewKey().Encode()
	keys, err := ParseKeys([]byte("\ufeff# rotation\r\n" + first + " \r\n\r\n" + second))
	if err != nil || len(keys) != 2 || keys[0].Encode() != first || keys[1].Encode() != second {
		t.Fatalf("got %d keys, error %v", len(keys), err)
	}
	for text, want := range map[string]string{
		"\n# nothing\n":        "no key found",
		first + "\nnot a key!": "line 2 is not base64",
		"c2VjcmV0":             "line 1 holds 6 bytes",
	} {
		if _, err := ParseKeys([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func TestKeysDoNotPrint(t *testing.T) {
	key := NewKey()
	printed := fmt.Sprintf("%v %+v %#v", key, Options{Keys: []Key{key}}, key)
	for _, secret := range []string{key.Encode(), fmt.Sprintf("%v", *key.secret), fmt.Sprintf("%#v", *key.secret)} {
		if strings.Contains(printed, secret) {
			t.Errorf("the key shows in %s", printed)
		}
	}
}
