// Command standin plays each program of a NooBaa pod, by the name that it is run under.
// Each fails unless the pod gives it what the real one needs.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"holdfast.dev/holdfast/test/internal/noobaacore"
)

func main() {
	run := core
	switch filepath.Base(os.Args[0]) {
	case "noobaa_init.sh":
		run = initMongo
	case "mongod":
		run = mongod
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func waitForSignal() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	<-ctx.Done()
}

func listen(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func initMongo() error {
	if !slices.Equal(os.Args[1:], []string{"init_mongo"}) {
		return fmt.Errorf("unknown arguments %q", os.Args[1:])
	}
	return os.MkdirAll("/mongo_data/mongo/cluster/shard1", 0o700)
}

func mongod() error {
	port, address, data := flag.String("port", "", ""), flag.String("bind_ip", "", ""), flag.String("dbpath", "", "")
	flag.Parse()
	if _, err := os.Stat(*data); err != nil {
		return err
	}
	defer listen(net.JoinHostPort(*address, *port)).Close()
	waitForSignal()
	return nil
}

func core() error {
	var profile struct{ Image string }
	if json.Unmarshal([]byte(os.Getenv("AGENT_PROFILE")), &profile) != nil || profile.Image == "" ||
		os.Getenv("JWT_SECRET") == "" || os.Getenv("SERVER_SECRET") == "" || os.Getenv("CONTAINER_PLATFORM") != "KUBERNETES" {
		return errors.New("the environment is incomplete")
	}
	database, err := net.Dial("tcp", "127.0.0.1:27017")
	if err != nil {
		return err
	}
	database.Close()
	// The real core keeps its system in the database. This one has only its log volume.
	c, err := noobaacore.Open("/log/system.json")
	if err != nil {
		return err
	}
	defer c.Serve(listen)()
	waitForSignal()
	return nil
}
