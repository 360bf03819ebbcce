# From the root of a clone: docker build -f deploy/Dockerfile -t carpool .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/carpool /usr/bin/carpool
COPY --from=build --chown=65532:65532 /data /var/lib/carpool
WORKDIR /var/lib/carpool
EXPOSE 9696 6379 8888 9797
ENTRYPOINT ["/usr/bin/carpool"]
CMD ["serve", "--config", "/etc/carpool/carpool.yaml"]
