use crate::servers::{Server, WHEN_READY, free_port, installed, llama_cpp, take_turn};
use crate::support::Workspace;

#[test]
fn tls_works_through_it_and_buffering_is_called_suspect() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let engine = llama_cpp(&workspace);
    let port = free_port();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    workspace.write("cert.pem", identity.cert.pem());
    workspace.write("key.pem", identity.signing_key.serialize_pem());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;")).concat();
    let upstream = &engine.url;
    let folder = workspace.path("").display().to_string();
    // nginx reads `user` only when it runs as root, and its default group may not exist.
    let config = format!(
        "user root root; daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary}
          server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
            location /prompt/ {{ proxy_pass {upstream}/; proxy_http_version 1.1; proxy_buffering off; }}
            location /buffered/ {{ proxy_pass {upstream}/; proxy_http_version 1.0; proxy_buffering on;
              proxy_ignore_headers X-Accel-Buffering; proxy_buffer_size 16k; proxy_buffers 8 16k; }} }} }}"
    );
    workspace.write("nginx.conf", config);
    let mut nginx = workspace.command(installed("nginx/bin/nginx"));
    let _nginx = Server::start(&workspace, nginx.args(["-p", &folder, "-c", "nginx.conf", "-e", "stderr"]), port);

    for (route, is_buffered) in [("prompt", false), ("buffered", true)] {
        let ran =
            workspace.serve(&format!("https://127.0.0.1:{port}/{route}"), &format!("{WHEN_READY} --ca-cert cert.pem"));
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 6, 0), vec![]));
        assert_eq!([&ran.result["total_input_tokens"], &ran.result["total_output_tokens"]], [6 * 32, 6 * 8]);
        assert_eq!(ran.codes().contains(&"buffered_replies"), is_buffered);
    }
}
