FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /cdcd ./cmd/cdcd

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /cdcd /cdcd
USER 65534:65534
WORKDIR /etc/cdcd
ENTRYPOINT ["/cdcd"]
CMD ["run"]
