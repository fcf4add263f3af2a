import io
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import ExifTags, Image

from ciod import CiodError, Detector
from ciod.server import ServerConfig, model_watcher
from ciod.server.model_watcher import ModelWatcher, ServedModel
from ciod.server.runner import open_listener

TOKEN = "0123456789abcdef"


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def check_refusal(response, status, cause):
    assert response.status_code == status, response.text
    assert cause in response.json()["detail"]


def send_headers(client, content_length):
    """Return a connection that has sent a request's headers, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    head = f"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: {content_length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_detect_returns_the_rows_of_the_api(start_server, model_path, image_path, tmp_path):
    client, detector = start_server(detect_options={"min_score": 0.01}), Detector.load(model_path)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(image_path).save(rotated_path := tmp_path / "rotated.jpg", exif=exif)
    for path, query in (
        (image_path, {}),
        (rotated_path, {"min_score": 0, "max_detections": 3}),
        (image_path, {"min_score": 0, "classes": ["red"], "agnostic_nms": True}),
    ):
        expected = detector.detect(path, **{"min_score": 0.01} | query).to_records("a.png")
        query["file_name"] = "a.png"
        response = client.post("/detect", content=path.read_bytes(), params=query)
        assert response.json() == expected != []
    assert client.get("/health").status_code == 200
    assert client.get("/model").json()["classes"] == ["red", "green"]


def test_a_refusal_names_the_cause(start_server, image_path, monkeypatch):
    client = start_server(max_body_megabytes=0.05, transfer_timeout=1)
    image, large_image = image_path.read_bytes(), io.BytesIO()
    Image.new("1", (200, 200)).save(large_image, "PNG")
    monkeypatch.setattr(model_watcher, "MAX_IMAGE_PIXELS", 10_000)
    for arguments, status, cause in (
        ({}, 400, "is empty"),
        ({"content": str(image_path)}, 400, "not an image"),
        ({"content": image[:900]}, 400, "cannot be decoded"),
        ({"content": large_image.getvalue()}, 400, "10,000 pixels"),
        ({"files": {"file": image}}, 415, "--data-binary"),
        ({"content": bytes(50_001)}, 413, "50,000 bytes"),
        ({"content": iter([bytes(30_000)] * 2)}, 413, "50,000 bytes"),
        ({"content": image, "params": {"min_score": "nan"}}, 422, "min_score"),
        ({"content": image, "params": {"min_score": "high"}}, 422, "min_score"),
        ({"content": image, "params": {"unseen": "cat"}}, 422, "unseen"),
    ):
        check_refusal(client.post("/detect", **arguments), status, cause)
    check_refusal(client.get("/detect"), 405, "Method")
    for content_length, status in ((10**12, b" 413 "), (100, b" 408 ")):
        with send_headers(client, content_length) as connection:
            assert status in connection.recv(100)


def test_a_full_queue_refuses_and_then_recovers(start_server, image_path, monkeypatch):
    monkeypatch.setenv("CIOD_WORKERS", "1")
    client, release = start_server(max_queue_length=1), threading.Event()
    detect_encoded = ServedModel.detect_encoded

    def detect_after_release(*arguments):
        assert release.wait(60)
        return detect_encoded(*arguments)

    def post_image():
        return client.post("/detect", content=image_path.read_bytes())

    monkeypatch.setattr(ServedModel, "detect_encoded", detect_after_release)
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(post_image) for _ in range(3)]
        wait_until(lambda: any(future.done() for future in futures))
        assert client.get("/health").status_code == 200
        release.set()
    responses = sorted((future.result() for future in futures), key=lambda r: r.status_code)
    assert [response.status_code for response in responses] == [200, 200, 429]
    check_refusal(responses[2], 429, "queue is full")
    for _ in range(3):  # a client that disconnects frees its slot
        send_headers(client, 100).close()
    wait_until(lambda: post_image().status_code == 200)


def test_a_web_page_cannot_use_the_server(start_server, image_path):
    client, content = start_server(), image_path.read_bytes()
    own_origin = f"http://127.0.0.1:{client.base_url.port}"
    for headers, cause in (
        ({"Origin": "https://page.invalid"}, "Cross-origin"),
        ({"Origin": "null"}, "Cross-origin"),
        ({"Origin": "http://127.0.0.1"}, "Cross-origin"),
        ({"Sec-Fetch-Site": "same-site"}, "Cross-origin"),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, "Cross-origin"),
        ({"Host": "page.invalid", "Sec-Fetch-Site": "same-origin"}, "Host header"),  # rebinding
        ({"Host": "localhost.page.invalid:80"}, "Host header"),
    ):
        for method, path in (("POST", "/detect"), ("OPTIONS", "/detect"), ("GET", "/model")):
            check_refusal(client.request(method, path, headers=headers), 403, cause)
    for headers in ({"Origin": own_origin}, {"Host": "[::1]:80"}, {"Host": "LOCALHOST"}):
        response = client.post("/detect", content=content, headers=headers)
        assert response.status_code == 200
        assert "access-control-allow-origin" not in response.headers
    link_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/docs", headers=link_headers).status_code == 200


def test_a_token_protects_all_but_health_and_the_offline_docs(start_server, image_path):
    client, content = start_server(token=TOKEN), image_path.read_bytes()
    for value in (b"", b"Bearer", b"Bearer \xe9", b"Basic \xe9", f"Bearer {TOKEN}0".encode()):
        for path in ("/detect", "/setup", "/predict", "/health"):
            check_refusal(client.post(path, headers={"Authorization": value}), 401, "token")
    check_refusal(client.get("/model"), 401, "token")
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "proxy.invalid"}
    assert client.post("/detect", content=content, headers=headers).status_code == 200
    assert client.post("/detect", content=content, auth=("any", TOKEN)).status_code == 200
    assert client.get("/health").status_code == 200

    page = client.get("/docs")
    assert "//" not in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'self'")
    asset_paths = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert [client.get(path).status_code for path in asset_paths] == [200] * 3
    assert "requestBody" in client.get("/openapi.json").json()["paths"]["/detect"]["post"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        *(({"host": host}, "requires a token") for host in ("0.0.0.0", "::", "", "name.invalid")),
        *(({"token": token}, "at least 16") for token in ("", "short", f"{TOKEN}\n")),
        ({"port": 65536}, "port"),
        ({"max_body_megabytes": float("nan")}, "max_body_megabytes"),
    ],
)
def test_an_unsafe_configuration_is_refused(values, cause):
    with pytest.raises(CiodError, match=cause):
        ServerConfig(**values)


def test_the_default_is_loopback_and_a_used_port_is_reported():
    assert TOKEN not in repr(ServerConfig(host="0.0.0.0", token=TOKEN))
    with open_listener(ServerConfig(port=0)) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(CiodError, match=f"--port {port}"):
            open_listener(ServerConfig(port=port))


def test_a_changed_model_is_served_without_a_failed_request(start_server, model_path, image_path):
    client, stop, responses = start_server(reload_interval=0.02), threading.Event(), []

    def compute_expected():
        return Detector.load(model_path).detect(image_path).to_records("image")

    def post_images():
        while not stop.wait(0.02):
            responses.append(client.post("/detect", content=image_path.read_bytes()).json())

    old_records = compute_expected()
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(post_images) for _ in range(3)]
        try:
            wait_until(lambda: responses)
            with Detector.editing(model_path) as detector:
                detector.forget("green")
            new_records = compute_expected()
            wait_until(lambda: new_records in responses)
        finally:
            stop.set()
    assert [future.exception() for future in futures] == [None] * 3
    assert old_records != new_records
    assert all(records in (old_records, new_records) for records in responses)

    with Detector.editing(model_path) as detector:
        detector.forget("red")
    wait_until(lambda: client.get("/model").json()["classes"] == [])
    check_refusal(client.post("/detect", content=image_path.read_bytes()), 409, "no classes")


def test_an_unusable_model_leaves_the_previous_one_in_service(model_path, tmp_path):
    detector, export_path = Detector.load(model_path), tmp_path / "export.ciod"
    detector.export(export_path)
    watcher = ModelWatcher(export_path, ServerConfig())
    first_model = watcher.current
    for change_file in (export_path.touch, export_path.unlink, export_path.touch):
        change_file()
        watcher.reload_if_changed()
        assert watcher.current is first_model
    detector.forget("green").export(tmp_path / "new.ciod")
    shutil.copyfile(tmp_path / "new.ciod", export_path)
    watcher.reload_if_changed()
    assert watcher.current.classes == ["red"]
    assert watcher.current.version != first_model.version
