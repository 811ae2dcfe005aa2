"""RabbitMQ: the priority, overflow, delay and archive queues."""
