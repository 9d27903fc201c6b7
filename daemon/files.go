package daemon

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon/internal/follow"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/vip"
)

const maxKeyFileSize = 64 << 10

// followFile applies the file now, and on the loop after each change.
func (s *session) followFile(ctx context.Context, file follow.File, apply func(follow.Content)) {
	first := file.Read()
	apply(first)
	s.stragglers.Go(func() {
		file.Follow(ctx, first, func(content follow.Content) { s.update(ctx, func() { apply(content) }) })
	})
}

func (s *session) followConfigFile(ctx context.Context) {
	s.followFile(ctx, follow.File{Path: s.options.ConfigFile, Limit: clusterconfig.MaxFileSize}, func(content follow.Content) {
		document, err := parseConfigFile(s.options.ConfigFile, content, s.document)
		if s.configError = err; err == nil {
			s.apply(document, SourceFile)
		}
	})
}

func parseConfigFile(path string, content follow.Content, previous clusterconfig.Document) (clusterconfig.Document, error) {
	if content.Err != nil {
		return previous, content.Err
	}
	document, err := clusterconfig.Read(content.Data)
	if err == nil {
		document, err = document.Following(previous)
	}
	if err != nil {
		return previous, fmt.Errorf("%s: %w", path, err)
	}
	return document, nil
}

// apply puts a config in force.
func (s *session) apply(document clusterconfig.Document, source ConfigSource) {
	encoded := document.Encode()
	applied := s.state.Config.Applied
	if document.Version != s.document.Version || s.source == SourceNone {
		applied = time.Now()
	}
	changed := !bytes.Equal(encoded, s.state.Config.Document)
	if changed || source != s.source {
		s.log.Info("config applied", "source", source, "version", describeVersion(document.Version), "addresses", len(document.Addresses()))
	}
	s.document, s.source = document, source
	if changed {
		s.state.Config, s.bindStale = store.Config{Document: encoded, Applied: applied}, true
		s.saver.now.raise()
	}
}

// followKeyFile fails only if neither the file nor the store has a key.
func (s *session) followKeyFile(ctx context.Context) error {
	s.followFile(ctx, follow.File{Path: s.options.KeyFile, Limit: maxKeyFileSize}, func(content follow.Content) {
		keys, err := parseKeyFile(s.options.KeyFile, content)
		if s.keyError = err; err == nil {
			s.setKeys(keys)
		}
	})
	if len(s.keys) == 0 {
		return s.keyError
	}
	return nil
}

func parseKeyFile(path string, content follow.Content) ([]vip.Key, error) {
	if content.Err != nil {
		return nil, fmt.Errorf("--key-file: %w; make one with `holdfast keygen`", content.Err)
	}
	keys, err := vip.ParseKeys(content.Data)
	if err != nil {
		return nil, fmt.Errorf("--key-file %s: %w", path, err)
	}
	return keys, nil
}

func (s *session) setKeys(keys []vip.Key) {
	var encoded []string
	for _, key := range keys {
		encoded = append(encoded, key.Encode())
	}
	if len(s.keys) > 0 && slices.Equal(encoded, s.state.Keys) {
		return
	}
	s.log.Info("keys loaded", "count", len(keys))
	s.keys, s.state.Keys = keys, encoded
	s.saver.now.raise()
}

func (s *session) restoreKeys() {
	if keys, err := vip.ParseKeys([]byte(strings.Join(s.state.Keys, "\n"))); err == nil && !s.options.alone() {
		s.keys = keys
	}
}
