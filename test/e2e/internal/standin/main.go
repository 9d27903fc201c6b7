// Command standin plays the containers of a test cluster that are not Holdfast.
//
//	standin pause                      waits for SIGTERM
//	standin echo PORT                  sends back what it receives over TCP
//	standin peer PORT                  answers HTTP with the address that the request came from
//	standin crash AFTER PROGRAM ARG... runs the program, and kills it after a while
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "standin:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) == 1 && args[0] == "pause":
		<-ctx.Done()
		return nil
	case len(args) == 2 && args[0] == "echo":
		return echo(ctx, args[1])
	case len(args) == 2 && args[0] == "peer":
		return peer(ctx, args[1])
	case len(args) >= 3 && args[0] == "crash":
		return crash(ctx, args[1], args[2:])
	}
	return errors.New("usage: pause | echo PORT | peer PORT | crash AFTER PROGRAM ARG")
}

func echo(ctx context.Context, port string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // the client notices
		}()
	}
}

func peer(ctx context.Context, port string) error {
	server := &http.Server{Addr: ":" + port, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.RemoteAddr) })}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func crash(ctx context.Context, after string, command []string) error {
	life, err := time.ParseDuration(after)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, life)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
