FROM --platform=$BUILDPLATFORM golang:1.27-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which Go stamps the release.
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...

FROM debian:bookworm-slim
# The scripts in deploy/kubernetes need a shell and curl.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/corbel corbel \
 && install -d -o corbel -g corbel -m 0700 /var/lib/corbel
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
ENV CORBEL_DATA=/var/lib/corbel/data CORBEL_LISTEN=0.0.0.0:8470 CORBEL_INTERNAL_LISTEN=0.0.0.0:8471
VOLUME /var/lib/corbel
EXPOSE 8470 8471
CMD ["corbel", "serve"]
