export const shippingFor = () => 5;
