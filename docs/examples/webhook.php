<?php
// The page that SURGEGATE_WEBHOOK_URL names.
require __DIR__ . '/surgegate.php';

$event = surgegate_event(file_get_contents('php://input'), $_SERVER);
if ($event === null) {
    http_response_code(401);
    exit;
}
if (!$event['test']) {
    // A shop saves the event here, and answers only after its commit. An event may come twice:
    // a unique index on its id makes the second time harmless.
    error_log("event {$event['id']}: {$event['type']} " . ($event['order']['id'] ?? $event['sale_id']));
}
http_response_code(204);
