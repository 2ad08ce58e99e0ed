// Command kafka runs one Apache Kafka node on 127.0.0.1:19092 until it is interrupted.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"cdcd/internal/testbed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	broker, err := testbed.StartKafka(19092)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Kafka is listening on %s. Its data goes when you interrupt it.\n", broker.Address())
	<-ctx.Done()
	stop()
	broker.Remove()
}
