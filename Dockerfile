FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /built/bin/tokpace /usr/local/bin/
RUN useradd --create-home --uid 1000 tokpace
USER 1000
WORKDIR /home/tokpace
ENTRYPOINT ["tokpace"]
CMD ["--help"]
