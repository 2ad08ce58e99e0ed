package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
)

// Java returns the command that runs Java 17 or later.
func Java() (string, error) {
	if path := onPath("java"); path != "" {
		return path, nil
	}
	return Conda("maven", "java")
}

// Maven fetches artifacts, given as group:artifact:version, with all that they need, and returns their class path.
func Maven(name string, artifacts ...string) (string, error) {
	dir, err := Once(name, func(dir string) (err error) {
		maven := Program{Path: onPath("mvn")}
		if maven.Path == "" {
			if maven.Path, err = Conda("maven", "mvn"); err != nil {
				return err
			}
			maven.Env = []string{"JAVA_HOME=" + filepath.Join(filepath.Dir(maven.Path), "..", "lib", "jvm")}
		}
		pom := "<project><modelVersion>4.0.0</modelVersion><groupId>cdcd</groupId><artifactId>programs</artifactId><version>1</version><dependencies>"
		for _, artifact := range artifacts {
			part := strings.Split(artifact, ":")
			pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", part[0], part[1], part[2])
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		} else if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom+"</dependencies></project>"), 0o644); err != nil {
			return err
		}
		fetch := maven.Command("-q", "-B", "-Dmaven.repo.local="+filepath.Join(Home(), "maven"), "dependency:copy-dependencies", "-DoutputDirectory=lib")
		fetch.Dir = dir
		_, err = Run(fetch)
		return err
	})
	return filepath.Join(dir, "lib", "*"), err
}

const kafkaVersion = "4.1.1"

// StartKafka starts one Apache Kafka node in KRaft mode, on a port or, with 0, on any.
func StartKafka(port int) (*Server, error) {
	java, err := Java()
	if err != nil {
		return nil, err
	}
	classes, err := Maven("kafka-"+kafkaVersion, "org.apache.kafka:kafka_2.13:"+kafkaVersion)
	if err != nil {
		return nil, err
	}
	s, err := NewServer(false)
	if err != nil {
		return nil, err
	} else if port != 0 {
		s.Port = port
	}
	controller, properties := fmt.Sprint("127.0.0.1:", FreePort()), filepath.Join(s.Dir, "server.properties")
	err = os.WriteFile(properties, []byte(strings.Join([]string{
		"process.roles=broker,controller", "node.id=1", "controller.quorum.voters=1@" + controller, "controller.listener.names=CONTROLLER",
		"listeners=PLAINTEXT://" + s.Address() + ",CONTROLLER://" + controller, "advertised.listeners=PLAINTEXT://" + s.Address(),
		"log.dirs=" + filepath.Join(s.Dir, "data"), "offsets.topic.replication.factor=1", "offsets.topic.num.partitions=1",
		"group.initial.rebalance.delay.ms=0", "broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500",
	}, "\n")), 0o644)
	run := func(args ...string) *exec.Cmd {
		return exec.Command(java, append([]string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classes}, args...)...)
	}
	if err == nil {
		_, err = Run(run("kafka.tools.StorageTool", "format", "--cluster-id", "Y2RjZC10ZXN0YmVkLTAwMQ", "--config", properties))
	}
	if err != nil {
		s.Remove()
		return nil, err
	}
	return s, s.Launch(func() *exec.Cmd { return run("kafka.Kafka", properties) }, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		conn, err := kafka.DialContext(ctx, "tcp", s.Address())
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if brokers, err := conn.Brokers(); err != nil || len(brokers) > 0 {
			return err
		}
		return fmt.Errorf("no broker has registered")
	})
}
